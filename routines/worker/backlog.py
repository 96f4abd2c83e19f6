"""One pass over a backlog. However it ends, the store schedules the next as it records that."""

import logging
from typing import Any

from celery.exceptions import SoftTimeLimitExceeded

from routines.definitions.registry import Backlog
from routines.definitions.wrappers import OnError
from routines.model import names
from routines.model.checks import error_text, from_json
from routines.model.outcomes import Skip, Snooze
from routines.model.states import State
from routines.signals import logger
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
        # The cause may be `busy` itself, and then no item's attempts would ever end the repeats.
        attempt.finish(
            State.FAILED, error=error_text(error), delay=max(backlog.retry_delay, backlog.busy_delay)
        )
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
        self._errors: list[str] = []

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
            {"name": backlog.name, "state": "succeeded", "items": self._handled, "ms": attempt.elapsed}
        ]
        if len(self._errors) >= _ERRORS_IN_A_ROW:
            attempt.steps[0]["state"] = "failed"
            reason = f"{_ERRORS_IN_A_ROW} items in a row failed"
            attempt.finish(State.FAILED, reason=reason, error=self._errors[-1], delay=backlog.retry_delay)
        elif is_busy and not self._handled:
            attempt.finish(State.SKIPPED, reason="busy", delay=backlog.busy_delay)
        elif is_busy:
            attempt.succeed(reason="busy", delay=backlog.busy_delay)
        else:
            attempt.succeed(delay=backlog.rest)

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
        self._attempt.job.attempt = item_attempt
        try:
            await self._attempt.call(self._backlog.function, self._attempt.job, item)
        except Skip:
            self._done.append(id)
        except Snooze as snooze:
            self._snoozed.append((id, snooze.delay))
        except BaseException as error:
            delay = retry_delay(error, id, item_attempt, self._backlog.retry_delay)
            self._errors.append(error_text(error, item))
            self._failed.append((id, self._errors[-1], False if delay is None else delay))
            if isinstance(error, SoftTimeLimitExceeded) or not isinstance(error, Exception):
                raise
            is_dead = delay is None or item_attempt >= self._backlog.attempts
            self._on_error(error, is_final=is_dead)
            level = logging.ERROR if is_dead else logging.WARNING
            logger.log(level, "Item %s of the backlog %r failed", id, self._backlog.name, exc_info=True)
        else:
            self._done.append(id)
            self._errors.clear()
