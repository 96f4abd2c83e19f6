"""A step of a worker that keeps its liveness file fresh for as long as a restart would not help."""

import time
from typing import Any

from celery import bootsteps, signals
from celery.worker import state

from routines.celery_internals.requests import pool_name
from routines.errors import RoutinesError
from routines.store import Store
from routines.worker.liveness_file import LivenessFile
from routines.worker.ticker import Ticker


class WorkerLiveness(bootsteps.StartStopStep):  # type: ignore[misc]
    """A thread touches the file, which shows that the process runs, unless the event loop is stuck."""

    requires = ("celery.worker.components:Pool",)

    def __init__(self, worker: Any, **options: Any) -> None:
        super().__init__(worker, **options)
        settings = worker.app.routines.settings
        self.enabled = bool(settings.liveness_file)
        self._worker = worker
        self._settings = settings
        self._store = Store(worker.app, settings)  # Its connections are the thread's alone.
        self._file = LivenessFile(settings)
        self._timer: Any = None
        self._turned = time.monotonic()

    def start(self, worker: Any) -> None:
        self._ticker = Ticker(self._touch_unless_stuck, self._settings.heartbeat)
        self._ticker.start()
        # Steps are stopped before the pool has finished its jobs.
        signals.worker_shutdown.connect(self._on_shutdown)

    def register_with_event_loop(self, worker: Any, hub: Any) -> None:
        """Celery calls this each time that it has connected to the broker, if the pool uses the loop."""
        if self._timer:
            self._timer.cancel()
        self._note_turn()
        self._timer = hub.call_repeatedly(self._settings.heartbeat, self._note_turn)

    def _note_turn(self) -> None:
        self._turned = time.monotonic()

    def _touch_unless_stuck(self) -> None:
        is_late = time.monotonic() - self._turned > self._settings.lease / 1000
        if not is_late or not self._should_turn() or not self._is_store_there():
            self._file.touch()

    def _should_turn(self) -> bool:
        """The loop rests while the worker connects or stops, and while the solo pool runs a job."""
        worker, consumer = self._worker, self._worker.consumer
        is_connected = consumer.blueprint.started == len(consumer.steps)
        is_running = worker.blueprint.state == consumer.blueprint.state == bootsteps.RUN
        is_in_job = pool_name(worker.pool) == "solo" and state.active_requests
        return bool(self._timer and is_connected and is_running and not is_in_job)

    def _is_store_there(self) -> bool:
        """The loop may be waiting for an answer from a Redis that has gone silent."""
        try:
            self._store.link.send(("PING",))
        except RoutinesError:
            return False
        return True

    def _on_shutdown(self, **_: Any) -> None:
        self._ticker.stop()
