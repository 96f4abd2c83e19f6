"""Saves a round trip for each of a stream of tiny plain tasks: one's success goes with the next one's start.

If the process is killed in between, that job is recorded as lost. So this is not for a job that would then
run again, or that holds something that others wait for.
"""

import os
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

from celery import signals

from routines.errors import RoutinesError
from routines.signals import job_ended, logger
from routines.store import Store
from routines.store.jobs import Outcome
from routines.worker.attempt import Attempt

_RAPID = 0.01  # Seconds. A success that comes later than this after the last is recorded at once.
_LOOK_EVERY = 0.025  # A success that no job has come for is recorded within twice this.


class LastSuccess:
    """There is one for each process of the prefork pool."""

    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self._held: Attempt | None = None
        self._last = float("-inf")
        self._lock = threading.RLock()
        self._is_watched = False

    def succeed(self, attempt: Attempt) -> None:
        """Record that an attempt has succeeded, now or soon."""
        previous, self._last = self._last, time.monotonic()
        is_awaited = attempt.uses_memory or attempt.is_next_near or "permits" in attempt.record
        if is_awaited or job_ended.receivers or self._last - previous > _RAPID:
            attempt.succeed()
            return
        attempt.is_packed = True  # So that it leaves its outcome to be reported.
        attempt.succeed()
        with self._lock:
            self._held = attempt
            if not self._is_watched:
                self._is_watched = True
                signals.worker_process_shutdown.connect(self.send)
                threading.Thread(target=self._watch, name="routines-last-success", daemon=True).start()

    @contextmanager
    def carried(self, store: Store) -> Iterator[tuple[Outcome, str] | None]:
        """Yield any outcome and its token, for the block to record. If that raises, it stays here."""
        if not (self._held and self._held.store is store):
            self.send()
            yield None
            return
        with self._lock:
            held = self._held
            yield (held.outcome, held.token) if held and held.outcome else None
            self._held = None

    def send(self, **_: object) -> None:
        """Record what is held, as nothing else is going to."""
        if not self._held:
            return
        with self._lock:
            held = self._held
            try:
                if held and held.outcome:
                    held.with_retries(held.store.jobs.finish, token=held.token, **held.outcome)
            except RoutinesError as error:
                logger.error("The outcome of job %s is not recorded: %s", held and held.id, error)
            self._held = None

    def _watch(self) -> None:
        """Record a success that no job has come for, and end once the stream has."""
        while True:
            seen = self._held
            time.sleep(_LOOK_EVERY)
            with self._lock:
                if self._held is seen:
                    self.send()
                if not self._held and time.monotonic() - self._last > _LOOK_EVERY:
                    self._is_watched = False
                    return


last_success = LastSuccess()
os.register_at_fork(after_in_child=last_success.reset)
