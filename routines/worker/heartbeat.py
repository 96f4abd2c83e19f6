"""A step of a worker's consumer that renews its jobs' leases, and tells the store of the worker."""

import os
import socket
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from celery import bootsteps, signals

from routines.celery_internals import requests
from routines.celery_internals.reconnecting import survive_connection_loss
from routines.definitions.catalog import Catalog
from routines.errors import RoutinesError, StoreUnavailable
from routines.model import names
from routines.signals import logger
from routines.store import Store
from routines.worker.cancelling import kill_runaways
from routines.worker.held import HeldMessages
from routines.worker.shutdown import set_shutting_down
from routines.worker.ticker import Ticker

_BLOCKING_POOLS = ("solo", "gevent", "eventlet")


class WorkerHeartbeat(bootsteps.StartStopStep):  # type: ignore[misc]
    """Under prefork its thread is in the parent, so a job that holds the GIL still has its lease renewed."""

    requires = ("celery.worker.consumer.tasks:Tasks",)

    def __init__(self, consumer: Any, **options: Any) -> None:
        super().__init__(consumer, **options)
        store: Store = consumer.app.routines.store
        self._catalog: Catalog = consumer.app.routines.catalog
        self._consumer = consumer
        self._store = Store(consumer.app, store.settings)  # Its connections are the thread's alone.
        callbacks = self._store.link.callbacks  # No receiver of a signal may hold up the leases.
        callbacks.wrappers += self._catalog.callbacks.wrappers
        callbacks.start(timeout=store.settings.lease / 1000)
        self._held = HeldMessages(store)
        self._ticker: Ticker | None = None
        self._failing: set[str] = set()
        survive_connection_loss(consumer, self._held.header_of)

    def start(self, consumer: Any) -> None:
        """Celery calls this each time that it has connected to the broker."""
        self._held.forget()
        if self._ticker is None:
            self._held.connect()
            signals.worker_shutting_down.connect(self._on_shutting_down)
            signals.worker_shutdown.connect(self._on_shutdown)
            self._id = f"{consumer.hostname}:{os.getpid()}"
            self._pool = requests.pool_name(consumer.pool)
            self._ticker = Ticker(self._beat, self._store.settings.heartbeat)
            self._ticker.start()

    def close(self, consumer: Any) -> None:
        """Celery calls this as the worker stops. For a remote shutdown it sends no signal."""
        self._on_shutting_down()

    def _beat(self) -> None:
        self._try("Leases cannot be renewed", self._renew)
        self._try("The worker cannot report on its messages", self._report_messages)
        self._try("Jobs cannot be terminated", self._terminate)
        self._try("The worker cannot report on itself", self._report_self)

    def _try(self, complaint: str, part: Callable[[], None]) -> None:
        try:
            part()
        except Exception as error:
            if complaint not in self._failing:
                logger.warning("%s: %s", complaint, error, exc_info=not isinstance(error, RoutinesError))
            self._failing.add(complaint)
        else:
            self._failing.discard(complaint)

    def _renew(self) -> None:
        ids = []
        for request in requests.active_requests():
            header = self._held.header_of(request)
            # Where a plain task's process has died, the job waits for what Celery decides.
            if header and (header.is_plain or self._pool != "prefork" or requests.has_live_process(request)):
                ids += self._held.job_ids(request)
        self._store.roster.renew(ids, self._consumer.hostname)

    def _report_messages(self) -> None:
        self._store.roster.renew(self._held.waiting())
        for request in filter(requests.is_revoked, requests.active_requests()):
            if ids := self._held.job_ids(request):
                self._store.jobs.cancel(ids, "revoked")
        self._held.send_reports(self._store)
        self._held.pass_on(self._store, self._id)

    def _terminate(self) -> None:
        processes = {
            id: request.worker_pid
            for request in (requests.active_requests() if self._pool == "prefork" else ())
            for id in self._held.job_ids(request)[:1]
        }
        if processes:
            kill_runaways(self._store, self._consumer.hostname, processes)

    def _report_self(self) -> None:
        consumer, active = self._consumer, len(requests.active_requests())
        received = self._held.arrivals()
        queues = [queue.name for queue in getattr(consumer.task_consumer, "queues", ())]
        info = {
            "name": consumer.hostname,
            "host": socket.gethostname(),
            "pid": os.getpid(),
            "active": active,
            # A pool that has stopped can no longer count its processes.
            "concurrency": (consumer.pool.num_processes if consumer.pool.active else consumer.pool.limit)
            or 1,
            # These pools stop reading while they are full, so messages may wait unseen in the socket.
            "is_blind": self._pool in _BLOCKING_POOLS and active >= (consumer.pool.limit or 1),
            "prefetch": consumer.initial_prefetch_count,
            "taken": self._held.taken,
        }
        # A pool that scales itself grows only if it is given more than it can run.
        info["capacity"] = getattr(consumer.controller, "max_concurrency", None) or info["concurrency"]
        self._store.roster.worker_heartbeat(
            self._id, info=info, queues=queues, tasks=self._known_targets, received=received
        )

    def _known_targets(self) -> list[str]:
        registry = self._catalog.registry
        return [
            *self._catalog.app.tasks,
            *(names.SYSTEM + name for name in registry.systems),
            *(names.BACKLOG + name for name in registry.backlogs),
        ]

    def _on_shutting_down(self, **_: Any) -> None:
        set_shutting_down(True)

    def _on_shutdown(self, **_: Any) -> None:
        set_shutting_down(False)  # A test may run more jobs in this process.
        if self._ticker:
            self._ticker.stop()
        with suppress(StoreUnavailable):
            self._store.roster.worker_leaves(self._id)
