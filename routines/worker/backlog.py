"""One pass over a backlog. However it ends, the store schedules the next as it records that."""

import logging
from collections import Counter
from typing import Any, Unpack

from celery.exceptions import SoftTimeLimitExceeded

from routines.definitions.registry import Backlog
from routines.definitions.wrappers import OnError
from routines.model import names
from routines.model.checks import error_text, from_json
from routines.model.outcomes import Skip, Snooze
from routines.model.states import State
from routines.model.words import counted
from routines.signals import logger
from routines.store.jobs import Ending
from routines.worker.attempt import Attempt, Superseded, retry_delay

_ERRORS_IN_A_ROW = 3
# Items are leased about this many milliseconds' worth at a time, which bounds what a crash repeats.
_CHUNK_TIME = 50
_LARGEST_CHUNK = 500


async def drain_backlog(attempt: Attempt, on_error: OnError) -> None:
    name = attempt.job.routine.removeprefix(names.BACKLOG)
    backlog = attempt.catalog.registry.backlogs.get(name)
    if backlog is None:
        attempt.wait_for_other_worker(f"unknown task: no worker has the backlog {name!r}")
        return
    drain = _Pass(attempt, backlog, on_error)
    try:
        await drain.run()
    except Superseded:
        raise
    except BaseException as error:
        await drain.exchange(want=0)
        attempt.note().keep_traceback(error)
        # The cause may be `busy` itself, and then no item's attempts would ever end the repeats.
        delay = max(backlog.retry_delay, backlog.busy_delay)
        drain.finish(State.FAILED, error=error_text(error, attempt.parameters), delay=delay)
        raise


class _Pass:
    def __init__(self, attempt: Attempt, backlog: Backlog, on_error: OnError) -> None:
        self._attempt = attempt
        self._backlog = backlog
        self._on_error = on_error
        self._done: list[str] = []
        self._failed: list[tuple[str, str, int | bool]] = []
        self._snoozed: list[tuple[str, int]] = []
        self._handled = 0
        self._errors: list[str] = []  # In a row.
        self._last_error: tuple[BaseException, object] | None = None  # With its item.
        self._counts: Counter[str] = Counter()

    async def run(self) -> None:
        attempt, backlog = self._attempt, self._backlog
        chunk, is_busy = 1, False
        while not self._is_over() and not (
            is_busy := bool(backlog.busy and await attempt.call(backlog.busy))
        ):
            items = await self.exchange(want=min(chunk, backlog.batch - self._handled))
            if not items:
                break
            began = attempt.elapsed
            for id, text, item_attempt in items:
                await self._handle(id, from_json(text), item_attempt)
                if self._is_over() or attempt.elapsed - began > 2 * _CHUNK_TIME:
                    break
            chunk = (
                min(chunk * 4, _LARGEST_CHUNK)
                if attempt.elapsed - began < _CHUNK_TIME
                else max(chunk // 2, 1)
            )
        await self.exchange(want=0)
        attempt.steps = [
            {"name": backlog.name, "state": State.SUCCEEDED, "items": self._handled, "ms": attempt.elapsed}
        ]
        if len(self._errors) >= _ERRORS_IN_A_ROW:
            reason = f"{_ERRORS_IN_A_ROW} items in a row failed"
            self._fail(State.FAILED, reason, backlog.retry_delay)
        elif is_busy and not self._handled:
            attempt.finish(State.SKIPPED, reason="busy", delay=backlog.busy_delay)
        elif failed := self._counts["dead"] + self._counts["retried"]:
            state = State.FAILED if failed == self._handled else State.PARTIAL
            reason = f"{failed} of {counted(self._handled, 'item')} failed"
            self._fail(state, reason, backlog.busy_delay if is_busy else backlog.rest)
        elif is_busy:
            self.finish(State.SUCCEEDED, reason="busy", delay=backlog.busy_delay)
        else:
            self.finish(State.SUCCEEDED, delay=backlog.rest)

    def finish(self, state: State, **details: Unpack[Ending]) -> None:
        details["item_counts"] = dict(self._counts) or None
        self._attempt.finish(state, **details)

    def _fail(self, state: State, reason: str, delay: int) -> None:
        """The pass takes the error of the last item that failed."""
        attempt = self._attempt
        assert self._last_error
        error, attempt.parameters = self._last_error
        attempt.steps[0]["state"] = state
        attempt.note().keep_traceback(error)
        self.finish(state, reason=reason, error=error_text(error, attempt.parameters), delay=delay)

    async def exchange(self, *, want: int) -> list[tuple[str, str, int]]:
        """Settle what was handled, give back what was not, and lease more."""
        attempt, backlog = self._attempt, self._backlog
        items = await attempt.ask(
            attempt.store.backlogs.exchange,
            backlog.name,
            attempt.id,
            attempt.token,
            done=self._done,
            failed=self._failed,
            snoozed=self._snoozed,
            attempts=backlog.attempts,
            want=want,
        )
        if items is None:
            raise Superseded
        self._done, self._failed, self._snoozed = [], [], []
        return items

    def _is_over(self) -> bool:
        is_spent = self._handled >= self._backlog.batch or self._attempt.elapsed >= self._backlog.budget
        return (is_spent and self._handled > 0) or len(self._errors) >= _ERRORS_IN_A_ROW

    async def _handle(self, id: str, item: Any, item_attempt: int) -> None:
        self._handled += 1
        self._attempt.job.attempt, self._attempt.parameters = item_attempt, item
        try:
            await self._attempt.call(self._backlog.function, self._attempt.job, item)
        except Skip:
            self._counts["skipped"] += 1
            self._done.append(id)
        except Snooze as snooze:
            self._counts["snoozed"] += 1
            self._snoozed.append((id, snooze.delay))
        except BaseException as error:
            delay = retry_delay(error, id, item_attempt, self._backlog.retry_delay)
            self._errors.append(error_text(error, item))
            self._failed.append((id, self._errors[-1], False if delay is None else delay))
            is_dead = delay is None or item_attempt >= self._backlog.attempts
            self._counts["dead" if is_dead else "retried"] += 1
            self._last_error = error, item
            if isinstance(error, SoftTimeLimitExceeded) or not isinstance(error, Exception):
                raise
            self._on_error(error, is_final=is_dead)
            level = logging.ERROR if is_dead else logging.WARNING
            logger.log(level, "Item %s of the backlog %r failed", id, self._backlog.name, exc_info=True)
        else:
            self._done.append(id)
            self._counts["done"] += 1
            self._errors.clear()
