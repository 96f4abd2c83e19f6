"""One attempt at a job on a worker: its start, its fencing token, and how it reports."""

import time
from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar

import orjson

from routines.definitions.catalog import Catalog
from routines.errors import PermanentError, RetryAfter, StoreUnavailable
from routines.model.checks import error_text
from routines.model.entry import entry_or_none
from routines.model.states import Kind, State
from routines.schedule.offset import back_off
from routines.schedule.policy import Policy
from routines.signals import logger
from routines.store import Store
from routines.store.jobs import Started
from routines.worker.job import Job

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")

_PATIENCE = 600  # Seconds that a worker waits for the store before it gives a job up to the watchdog.
_LONGEST_RETRY_DELAY = 7 * 86_400


class Superseded(Exception):
    """The job was cancelled, or its lease ran out and another attempt has it."""


class Attempt:
    def __init__(self, store: Store, catalog: Catalog, token: str, started: Started) -> None:
        self.store = store
        self.catalog = catalog
        self.token = token
        self.record = started["job"]
        self.id: str = self.record["id"]
        self.started: int = started["now"]
        self.flow: str | None = started.get("flow")
        self.progress: str | None = started.get("progress")
        entry = entry_or_none(started.get("entry"))
        self.definition = entry.definition if entry else None
        self.policy = entry.definition.policy if entry else Policy()
        self.steps: list[dict[str, Any]] = []
        self.parameters: object = None  # What the job was given. Its secrets are kept out of the record.
        self.marks: set[str] = set()
        self.job = Job(self)
        self._began = time.monotonic()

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
                    deadline = time.monotonic() + _PATIENCE
                    logger.warning("Waiting for the store: %s", error)
                elif time.monotonic() > deadline:
                    raise
                time.sleep(0.2)

    @property
    def elapsed(self) -> int:
        return int((time.monotonic() - self._began) * 1000)

    def is_current(self) -> bool:
        return self.with_retries(self.store.jobs.checkpoint, self.id, self.token)

    def checkpoint(self, progress: str) -> None:
        save = self.store.jobs.checkpoint
        if not self.with_retries(save, self.id, self.token, progress=progress, steps=self._steps_text()):
            raise Superseded
        self.record["excused"] = self.job.attempt - 1

    def finish(self, state: State, **details: Any) -> None:
        record = self.store.jobs.finish
        if not self.with_retries(
            record, self.id, self.token, state=state, steps=self._steps_text(), **details
        ):
            logger.info("Job %s was cancelled or superseded, so its outcome is not recorded", self.id)

    def fail(self, error: BaseException) -> int | None:
        """Record a failed attempt. Return the milliseconds until the next, or None if the job has ended."""
        delay = retry_delay(error, self.id, self.job.attempt, self.policy.retry_delay)
        text = error_text(error, self.parameters)
        if isinstance(error, SystemExit):  # How a prefork child dies of SIGTERM.
            if self.elapsed >= self.policy.timeout:
                text = "the worker process was stopped at the time limit"
            else:
                text, delay = f"the worker process exited ({text})", 0
        used = self.job.attempt - self.record.get("excused", 0)
        if delay is None or used >= self.policy.attempts or self.record["kind"] == Kind.PASS:
            self.finish(State.FAILED, error=text)
            return None
        self.finish(State.WAITING, error=text, delay=delay, reason="it will be tried again")
        return delay

    def wait_for_other_worker(self, reason: str) -> None:
        """This worker's code lacks what the job needs. During a deploy another worker's may have it."""
        settings, since = self.store.settings, self.record.get("unknown_since", self.started)
        if self.started - since >= settings.target_wait:
            self.finish(State.REJECTED, reason=reason, delay=settings.lease // 2)
        else:
            self.finish(State.WAITING, reason=reason, delay=settings.lease // 2, unknown_since=since)

    def _steps_text(self) -> str | None:
        return orjson.dumps(self.steps).decode() if self.steps else None


def retry_delay(error: BaseException, seed: str, attempt: int, first_delay: int) -> int | None:
    """Return the milliseconds before the next attempt, or None if the error rules one out."""
    if isinstance(error, PermanentError):
        return None
    if isinstance(error, RetryAfter) and isinstance(error.seconds, int | float) and error.seconds >= 0:
        return round(min(error.seconds, _LONGEST_RETRY_DELAY) * 1000)
    return back_off(seed, attempt, first_delay)
