"""One attempt at a job on a worker: its start, its fencing token, and how it reports."""

import asyncio
import inspect
import threading
import time
from collections.abc import Callable
from functools import cached_property, lru_cache, partial
from typing import Any, ParamSpec, TypeVar, Unpack, cast

import orjson
from celery.exceptions import SoftTimeLimitExceeded

from routines.callbacks import call_inside
from routines.definitions.catalog import Catalog
from routines.definitions.steps import is_async
from routines.definitions.wrappers import wait_for_turn
from routines.errors import PermanentError, RetryAfter, StoreUnavailable
from routines.model.checks import error_text, from_json, stored_json
from routines.model.entry import entry_or_none
from routines.model.limits import LARGEST_MEMORY
from routines.model.outcomes import RETRYING, Skip, Snooze
from routines.model.states import Kind, State
from routines.schedule.offset import back_off
from routines.schedule.policy import Policy
from routines.signals import logger
from routines.store import Store
from routines.store.jobs import Ending, Outcome, Started
from routines.worker import permits
from routines.worker.job import Job, Unseen
from routines.worker.loop import wait_on_loop
from routines.worker.notes import Notes

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")

_LONGEST_OUTAGE = 600  # Seconds that a worker waits for the store before it gives a job up to the watchdog.
_DEFAULT_POLICY = Policy()
_LONGEST_RETRY_DELAY = 7 * 86_400
_LOOK_UP_EVERY = 0.5  # Seconds after which a thread that waits its turn sees whether it is to stop.
_counting_waits = threading.Lock()


class Superseded(Exception):
    """The job was cancelled, or its lease ran out and another attempt has it."""


class Attempt:
    _notes: Notes | None = None
    waits = 0  # How many of its calls wait for a thread or a turn, which other jobs have.
    _waiting_since = 0.0

    def __init__(
        self, store: Store, catalog: Catalog, token: str, started: Started, entry_text: str | None = None
    ) -> None:
        self.store = store
        self.catalog = catalog
        self.token = token
        self.record = started["job"]
        self.id: str = self.record["id"]
        self.started: int = started["now"]
        self.flow: str | None = started.get("flow")
        self.progress: str | None = started.get("progress")
        self.each = started.get("each")
        self.stays = started.get("stays")
        self._stored_memory = started.get("memory", "{}")
        entry = _cached_entry(entry_text or started.get("entry"))
        self.definition = entry.definition if entry else None
        self.policy = entry.definition.policy if entry else _DEFAULT_POLICY
        self.steps: list[dict[str, Any]] = []
        self.parameters: object = None  # What the job was given. Its secrets are kept out of the record.
        self.marks: set[str] = set()
        self.progress_made: tuple[int, int | bool] | None = None
        self.is_async = False
        self.is_packed = False  # Then its pack reports for it, and finds its `outcome` here.
        self.outcome: Outcome | None = None
        self.interruption: BaseException | None = None  # Why its pack has told it to stop.
        self.has_begun = False
        self.has_held_limit = False
        self.company = 0  # The jobs that share its message or its process, if any do, with itself.
        self.held_up = 0.0  # Seconds for which other jobs have blocked its event loop, or made it wait.
        self.is_cut_short = False  # Its code has been told of a cancel, so a return proves nothing.
        self.job = Job(self)
        self._received = self._began = time.monotonic()

    def begin(self) -> None:
        if self.interruption:
            raise Superseded
        self._began, self.has_begun = time.monotonic(), True

    async def call(self, function: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        """Call the application's function, plain or async, without ever blocking the event loop."""
        try:
            if self.is_async and not is_async(function):
                result = await self._in_thread(partial(self._call_plain, partial(function, *args, **kwargs)))
            else:
                result = function(*args, **kwargs)
            if result is not None and inspect.isawaitable(result) and not isinstance(result, Unseen):
                result = await result if self.is_async else wait_on_loop(result)
            while inspect.iscoroutine(result):  # Returned with no `await`, so its work is still to do.
                result = await result if self.is_async else wait_on_loop(result)
        except (ExceptionGroup, RetryAfter) as error:
            verdict = _verdict_in(error) if isinstance(error, ExceptionGroup) else error
            if isinstance(verdict, RetryAfter) and verdict.limit is not None:
                await self.ask(self.hold_limit, verdict)
            if verdict and verdict is not error:
                raise verdict from verdict.__cause__
            raise
        return result

    def _call_plain(self, function: Callable[[], Result]) -> Result:
        wait_for_turn.set(self._wait_for_turn)
        return call_inside(self.catalog.callbacks.wrappers, function)

    def _wait_for_turn(self, turns: threading.Semaphore) -> None:
        self._count_wait(1)
        try:
            while not turns.acquire(timeout=_LOOK_UP_EVERY):
                if self.interruption:  # Its message's time is up, say, and the process would be killed.
                    raise asyncio.CancelledError
        finally:
            self._count_wait(-1)

    async def _in_thread(self, function: Callable[[], Result]) -> Result:
        """A thread cannot be interrupted, so a job that is cancelled has not stopped until it returns."""

        def begin() -> Result:
            self._count_wait(-1)
            return function()

        self._count_wait(1)
        future = asyncio.ensure_future(asyncio.to_thread(begin))
        try:
            return await asyncio.shield(future)
        except asyncio.CancelledError:
            await asyncio.wait([future])
            raise

    def _count_wait(self, change: int) -> None:
        with _counting_waits:
            now = time.monotonic()
            if self.waits:
                self.held_up += now - self._waiting_since
            self._waiting_since = now
            self.waits += change

    def hold_limit(self, error: RetryAfter) -> None:
        """Hold at once the limit that the error names. Raises `InvalidInput` if there is no such limit."""
        if error.limit is not None:
            self.has_held_limit = True
            permits.hold(self, error.limit, retry_delay(error, self.id, 1, self.policy.retry_delay) or 0)

    async def ask(
        self, call: Callable[Arguments, Result], *args: Arguments.args, **kwargs: Arguments.kwargs
    ) -> Result:
        """Call the store, with retries."""
        ask = partial(self.with_retries, call, *args, **kwargs)
        return await self._in_thread(ask) if self.is_async else ask()

    @property
    def uses_memory(self) -> bool:
        return "memory" in vars(self)

    @cached_property
    def memory(self) -> dict[str, Any]:
        return dict(from_json(self._stored_memory))

    @staticmethod
    def with_retries(
        call: Callable[Arguments, Result], *args: Arguments.args, **kwargs: Arguments.kwargs
    ) -> Result:
        """Outlast an outage of the store. Every script that is called this way may safely run twice."""
        deadline = None
        while True:
            try:
                return call(*args, **kwargs)
            except StoreUnavailable as error:
                if deadline is None:
                    deadline = time.monotonic() + _LONGEST_OUTAGE
                    logger.warning("Waiting for the store: %s", error)
                elif time.monotonic() > deadline:
                    raise
                time.sleep(0.2)

    @property
    def elapsed(self) -> int:
        return int((time.monotonic() - self._began) * 1000)

    @property
    def time_left(self) -> float:
        """The milliseconds until its timeout. They stand still while it waits."""
        until = self._waiting_since if self.waits else time.monotonic()
        return float(self.policy.timeout - (until - self._began - self.held_up) * 1000)

    @property
    def is_overdue(self) -> bool:
        return self.time_left <= 0

    def now(self) -> int:
        """Return the store's time, without asking it."""
        return self.started + int((time.monotonic() - self._received) * 1000)

    def note(self) -> Notes:
        if self._notes is None:
            self._notes = Notes(self)
        return self._notes

    def timeout_error(self) -> Exception:
        error: Exception = SoftTimeLimitExceeded(f"it ran for more than {self.policy.timeout / 1000:g} s")
        return error

    def is_current(self) -> bool:
        """Also saves its progress. An async job is told by its pack instead."""
        if self.is_async:
            return not isinstance(self.interruption, Superseded)
        renew = self.store.jobs.checkpoint
        return bool(self.with_retries(renew, self.id, self.token, progress_made=self.progress_made))

    def stop_if_unwanted(self) -> None:
        """Raise why this attempt is to stop, if it is."""
        if self.interruption or not self.is_current():
            raise self.interruption or Superseded

    async def checkpoint(self, progress: str, *, keeps_results: bool = False) -> bool:
        """Return whether there was room to save it. Raises `Superseded`."""
        save, remembers = self.store.jobs.checkpoint, bool(self.marks) or self.uses_memory
        if self.is_cut_short:
            raise Superseded
        reply = await self.ask(
            save,
            self.id,
            self.token,
            progress=progress,
            steps=self._steps_text(),
            remembers=remembers,
            keeps_results=keeps_results,
        )
        if not reply:
            raise Superseded
        self.record["free_attempts"] = self.job.attempt - 1
        return reply is True

    def changed_memory(self) -> str | None:
        text = stored_json("memory", self.memory, LARGEST_MEMORY) if self.uses_memory else None
        return text if text != self._stored_memory else None

    def succeed(self, **details: Unpack[Ending]) -> None:
        if self.uses_memory:
            details["memory"] = self.changed_memory()
        self.finish(State.SUCCEEDED, **details)

    def finish(self, state: State, **details: Unpack[Ending]) -> None:
        """Only the first outcome counts."""
        if self.outcome:
            return
        details["steps"], details["progress"] = self._steps_text(), self.progress_made
        if self._notes:
            details["noted"] = self._notes.close()
        if self.is_cut_short or (self.interruption and self.is_async):
            details["is_cut_short"] = True
        if self.is_packed:
            details["waited"], details["took"] = int((self._began - self._received) * 1000), self.elapsed
        given = {name: value for name, value in details.items() if value is not None}
        outcome = cast(Outcome, given | {"id": self.id, "state": state})
        if not (self.is_packed or self.with_retries(self.store.jobs.finish, token=self.token, **outcome)):
            logger.info("Job %s was cancelled or superseded, so its outcome is not recorded", self.id)
        self.outcome = outcome

    def give_back(self, *, pack_limit: int | None = None) -> None:
        """Leave the job to be sent again, if it is still wanted. Either way, this attempt has stopped."""
        self.finish(State.UNSENT, is_uncharged=True, pack_limit=pack_limit)

    def is_bystander(self, error: BaseException) -> bool:
        """Say whether the error ends its whole pack, for a cause that may be another job or none."""
        ends_pack = error is self.interruption or not (self.is_async or isinstance(error, Exception))
        return ends_pack and self.company > 1 and not self.is_overdue

    def fail(self, error: BaseException) -> int | None:
        """Record a failed attempt. Return the milliseconds until the next, or None if the job has ended."""
        delay = retry_delay(error, self.id, self.job.attempt, self.policy.retry_delay)
        text = error_text(error, self.parameters)
        self.note().keep_traceback(error)
        # How a prefork child dies of SIGTERM. An async job's own `sys.exit` ends that job alone.
        if isinstance(error, SystemExit) and (not self.is_async or error is self.interruption):
            if self.is_overdue:
                text = "the worker process was stopped at the time limit"
            else:
                text, delay = f"the worker process exited ({text})", 0
        used = self.job.attempt - self.record.get("free_attempts", 0)
        if delay is None or used >= self.policy.attempts or self.record["kind"] == Kind.PASS:
            self.finish(State.FAILED, error=text)
            return None
        self.finish(State.WAITING, error=text, delay=delay, reason=RETRYING)
        return delay

    def wait_for_other_worker(self, reason: str) -> None:
        """This worker's code lacks what the job needs. During a deploy another worker's may have it."""
        settings, since = self.store.settings, self.record.get("unknown_since", self.started)
        if self.started - since >= settings.target_wait:
            self.finish(State.REJECTED, reason=reason, delay=settings.lease // 2)
        else:
            self.finish(
                State.WAITING,
                reason=reason,
                delay=settings.lease // 2,
                unknown_since=since,
                is_uncharged=True,
            )

    def _steps_text(self) -> str | None:
        return orjson.dumps(self.steps).decode() if self.steps else None


_cached_entry = lru_cache(maxsize=16)(entry_or_none)  # A pack's jobs share theirs.


def _verdict_in(group: ExceptionGroup[Exception]) -> Exception | None:
    """A `TaskGroup` wraps what its tasks raise. If each says how to end the attempt, the first counts."""
    if group.split((PermanentError, RetryAfter, Skip, Snooze))[1]:
        return None
    first = group.exceptions[0]
    return _verdict_in(first) if isinstance(first, ExceptionGroup) else first


def retry_delay(error: BaseException, seed: str, attempt: int, first_delay: int) -> int | None:
    """Return the milliseconds before the next attempt, or None if the error rules one out."""
    if isinstance(error, PermanentError):
        return None
    if isinstance(error, RetryAfter) and isinstance(error.seconds, int | float) and error.seconds >= 0:
        return round(min(error.seconds, _LONGEST_RETRY_DELAY) * 1000)
    return back_off(seed, attempt, first_delay)
