"""Runs the jobs of one message: plain ones in turn, async ones all at once. It reports on them in batches."""

import asyncio
import threading
import time
from collections import deque
from collections.abc import Iterable, Sequence
from contextlib import suppress
from contextvars import copy_context
from itertools import islice

from celery.exceptions import Retry

from routines.definitions.catalog import Catalog
from routines.model.batches import batched
from routines.publish.sender import Sender
from routines.signals import logger
from routines.store import Store
from routines.store.jobs import Message, Outcome, Pull
from routines.worker.attempt import Attempt, Superseded
from routines.worker.loop import LoopWatch, event_loop, run_here
from routines.worker.other_tasks import take_time
from routines.worker.running import is_async_job, run_attempt
from routines.worker.shutdown import is_shutting_down

_BATCH = 100  # Jobs to a round trip, so that the loop works on some while Redis works on the next.
# All in seconds.
_REPORT_EVERY = 0.05  # What a killed worker may have to repeat.
_GATHER = 0.002  # Jobs that end this close together are reported together.
_CHECK_EVERY = 0.5  # For cancels and progress.
_TURN = 0.25  # For this long an async pack takes more jobs, though its own have ended.
_LONGEST_WAIT = 1.0  # Then jobs that have not begun go back to the beats.


class Pack:
    def __init__(
        self, store: Store, catalog: Catalog, sender: Sender, message: Message, time_limit: float | None
    ) -> None:
        self._time_limit = time_limit  # The message's, in seconds.
        self._store = store
        self._catalog = catalog
        self._sender = sender
        self._message = message
        self._unfinished: dict[str, Attempt] = {}
        self._not_begun: deque[Attempt] = deque()  # Plain jobs alone.
        self._begun: deque[str] = (
            deque()
        )  # Jobs under a limit, until the store knows that their code has begun.
        self._tasks: dict[str, asyncio.Task[None]] = {}  # Only the loop's thread changes it.
        self._context = copy_context()
        self._places = 0  # How many async jobs may run at once, if it takes on more than its own.
        self._ended: deque[tuple[str, Outcome | None]] = deque()
        self._has_news = threading.Event()
        self._began = self._checked = self._timed = time.monotonic()
        self._own: set[str] = set()
        self._single: Attempt | None = None
        self._loop_watch = LoopWatch()
        self._has_room = False  # Its last pull left places free.
        self._is_stopping = False
        self._error: BaseException | None = None

    def run(self, ids: Sequence[str]) -> None:
        """Start the jobs and see them to their ends. Their errors are logged, not raised."""
        for batch in batched(ids, _BATCH):
            self._exchange(start=batch)
        self._see_through()

    def run_single(self, attempt: Attempt) -> None:
        """See through an async job that came alone, and raise what it does."""
        self._single = attempt
        self._take([attempt])
        self._see_through()
        if self._error:
            raise self._error

    def _see_through(self) -> None:
        self._own = set(self._unfinished)
        first = next(iter(self._unfinished.values()), None)
        if first and first.is_async and not self._not_begun:
            self._places = first.record.get("pack_limit", first.policy.pack)
        # Plain jobs need this thread, as time limits reach no other.
        reporter = threading.Thread(target=self._report_all, daemon=True) if self._not_begun else None
        try:
            if len(self._unfinished) < self._places:
                self._exchange()  # Fills its free places.
            if reporter:
                reporter.start()
                for attempt in _drain(self._not_begun):
                    run_here(self._run(attempt))
                    if attempt.has_held_limit:  # The rest may be under it too.
                        self._give_back(self._not_begun)
            reporter.join() if reporter else self._report_all()
        except BaseException as error:  # The time limit, or the process is told to exit.
            self._is_stopping = True
            self._give_back(self._not_begun)
            for attempt in list(self._unfinished.values()):
                self._interrupt(attempt, error)
            reporter.join() if reporter else self._report_all()
            raise

    async def _run(self, attempt: Attempt) -> None:
        try:
            await run_attempt(attempt, self._sender)
        except BaseException as error:
            if not (attempt.is_async or isinstance(error, Exception)):
                raise
            if attempt is self._single:
                self._error = error if isinstance(error, Exception) else None
            elif not isinstance(error, Retry):
                logger.exception("Job %s of %s failed", attempt.id, attempt.job.routine)
        finally:
            self._tasks.pop(attempt.id, None)
            self._note_end(attempt)

    def _note_end(self, attempt: Attempt) -> None:
        self._ended.append((attempt.id, attempt.outcome))
        if (attempt.is_async or not self._not_begun) and not self._has_news.is_set():
            self._has_news.set()

    def _take(self, attempts: Sequence[Attempt]) -> None:
        for attempt in attempts:
            attempt.is_packed, attempt.is_async = True, is_async_job(attempt)
            self._unfinished[attempt.id] = attempt
            if self._places and not attempt.is_async:  # It is async only in another deploy's code.
                attempt.give_back(pack_limit=1)
                self._note_end(attempt)
            elif not attempt.is_async:
                self._not_begun.append(attempt)
        for attempt in self._unfinished.values() if attempts else ():
            attempt.company = max(attempt.company, len(self._unfinished))
        if awaited := [attempt for attempt in attempts if attempt.is_async]:
            event_loop().call_soon_threadsafe(self._create_tasks, awaited)

    def _create_tasks(self, attempts: Sequence[Attempt]) -> None:
        for attempt in attempts:
            self._tasks[attempt.id] = asyncio.create_task(self._run(attempt), context=self._context.copy())
        if limited := [attempt.id for attempt in attempts if "limits" in attempt.record.get("holds", ())]:
            asyncio.get_running_loop().call_soon(self._note_begun, limited)  # After each task's first step.

    def _note_begun(self, ids: Sequence[str]) -> None:
        self._begun.extend(ids)
        self._has_news.set()

    def _interrupt(self, attempt: Attempt, cause: BaseException) -> None:
        def cancel() -> None:
            if attempt.has_begun and (task := self._tasks.get(attempt.id)):
                task.cancel()

        if not attempt.interruption:
            attempt.interruption = cause
            if attempt.is_async:
                event_loop().call_soon_threadsafe(cancel)

    def _give_back(self, attempts: deque[Attempt]) -> None:
        for attempt in _drain(attempts):
            attempt.give_back()
            self._note_end(attempt)

    def _report_all(self) -> None:
        while self._unfinished:
            if self._has_news.wait(_REPORT_EVERY) and len(self._ended) < min(len(self._unfinished), _BATCH):
                time.sleep(_GATHER)
            self._has_news.clear()
            if time.monotonic() - self._began > _LONGEST_WAIT or is_shutting_down():
                self._give_back(self._not_begun)
            if time.monotonic() - self._timed >= _REPORT_EVERY:
                self._timed = time.monotonic()
                self._enforce_timeouts()
            if (
                self._ended
                or self._begun
                or self._has_room
                or time.monotonic() - self._checked > _CHECK_EVERY
            ):
                self._exchange()

    def _enforce_timeouts(self) -> None:
        """Time for which one job blocks the loop counts against that job alone."""
        blocked_for, blocker = self._loop_watch.look() if self._tasks else (0, None)
        for attempt in self._unfinished.values():
            if blocked_for and attempt.company > 1 and self._tasks.get(attempt.id) is not blocker:
                attempt.held_up += 0 if attempt.waits else blocked_for  # A wait is counted as it ends.
            if attempt.is_async and attempt.has_begun and not attempt.outcome and attempt.is_overdue:
                self._interrupt(attempt, attempt.timeout_error())

    def _exchange(self, start: Sequence[str] = ()) -> None:
        ended = dict(islice(self._ended.copy(), _BATCH))
        self._own -= ended.keys()
        running, is_turning = [], False
        if time.monotonic() - self._checked > _CHECK_EVERY:
            self._checked, is_turning = time.monotonic(), self._loop_watch.is_turning
            running = [
                (id, a.progress_made or False) for id, a in self._unfinished.items() if id not in ended
            ]
        pull = None if start else self._wanted(len(self._unfinished) - len(ended))
        reply = Attempt.with_retries(
            self._store.jobs.exchange,
            self._message,
            outcomes=[outcome for outcome in ended.values() if outcome],
            running=running,
            start=start,
            is_turning=is_turning,
            begun=[self._begun.popleft() for _ in range(len(self._begun))],
            others=take_time(self._message["queue"]) if start else 0,
            pull=pull,
        )
        self._has_room = bool(pull and len(reply["started"]) < pull["free"])
        for id in ended:
            self._ended.popleft()
            del self._unfinished[id]
        if self._ended:
            self._has_news.set()
        for id in reply["superseded"]:
            self._interrupt(self._unfinished[id], Superseded())
            self._own.discard(id)
        token, entries = self._message["token"], reply["entries"] or {}
        self._take(
            [
                Attempt(self._store, self._catalog, token, started, entries.get(started["job"]["routine"]))
                for started in reply["started"]
            ]
        )

    def _wanted(self, running: int) -> Pull | None:
        """While one of its own jobs keeps this process anyway, the pack's free places go to more."""
        age = time.monotonic() - self._began
        has_turn = (self._own or age < _TURN) and not (self._is_stopping or is_shutting_down())
        if self._places < 2 or not (has_turn or self._has_room):  # With no turn, it asks once for none.
            return None
        return {
            "queue": self._message["queue"],
            "free": self._places - running if has_turn else 0,
            "places": self._places,
            "time_left": int(((self._time_limit or 0) - age) * 1000),
            "is_staying": running > 0,
        }


def _drain(attempts: deque[Attempt]) -> Iterable[Attempt]:
    """Two threads may drain at once, and each attempt goes to one of them."""
    with suppress(IndexError):
        while True:
            yield attempts.popleft()
