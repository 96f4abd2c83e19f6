"""Runs in a worker's main process: renews its jobs' leases, and reports what becomes of their messages."""

import heapq
import os
import socket
from collections import Counter, deque
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import partial
from typing import Any

from celery import signals
from celery.worker import state

from routines.definitions.catalog import Catalog
from routines.errors import RoutinesError, StoreUnavailable
from routines.model import names
from routines.signals import logger
from routines.store import Store
from routines.worker.cancelling import cancel_on_revoke
from routines.worker.guard import job_header, job_id_of
from routines.worker.ticker import Ticker

_BLOCKING_POOLS = ("solo", "gevent", "eventlet")
_TIDY_EVERY = 500


class WorkerHeartbeat:
    """Under prefork this thread is in the parent, so a job that holds the GIL still has its lease renewed."""

    def __init__(self, store: Store, catalog: Catalog, consumer: Any) -> None:
        self._store = store
        self._catalog = catalog
        self._consumer = consumer
        self._store = Store(catalog.app, store.settings)  # Its connections are this thread's alone.
        self._id = f"{consumer.hostname}:{os.getpid()}"
        self._pool = type(consumer.pool).__module__.rpartition(".")[2]
        self._ticker = Ticker(self._try_heartbeat, store.settings.heartbeat)
        self._is_failing = False
        self._is_known = False
        self._taken = 0
        # Celery forgets what it has prefetched as it begins to stop, but puts it back only at the end.
        self._parting: list[Any] | None = None
        # Signal handlers run in the consumer's loop, which must not wait on Redis. They leave work here.
        self._arrivals: deque[str] = deque()
        self._reports: deque[Callable[[], object]] = deque()

    def start(self) -> None:
        signals.task_received.connect(self._on_received)
        signals.task_revoked.connect(self._on_revoked)
        signals.task_unknown.connect(self._on_unknown)
        signals.worker_shutdown.connect(self._on_shutdown)
        signals.worker_shutting_down.connect(self._on_shutting_down)
        cancel_on_revoke()
        self._ticker.start()

    def _try_heartbeat(self) -> None:
        try:
            self._heartbeat()
        except Exception as error:
            if not self._is_failing:
                is_bug = not isinstance(error, RoutinesError)
                logger.warning("Leases cannot be renewed: %s", error, exc_info=is_bug)
            self._is_failing = True
        else:
            self._is_failing = False

    def _heartbeat(self) -> None:
        active = _snapshot(state.active_requests)
        for request in active:
            if request.id in state.revoked and (ids := self._job_ids([request])):
                self._store.jobs.cancel(ids, "revoked")
        received = Counter(self._arrivals.popleft() for _ in range(len(self._arrivals)))
        info = {
            "name": self._consumer.hostname,
            "host": socket.gethostname(),
            "pid": os.getpid(),
            "queues": [queue.name for queue in getattr(self._consumer.task_consumer, "queues", ())],
            "active": len(active),
            # These pools stop reading while they are full, so messages may wait unseen in the socket.
            "is_blind": self._pool in _BLOCKING_POOLS and len(active) >= (self._consumer.pool.limit or 1),
            "prefetch": self._consumer.initial_prefetch_count,
            "taken": self._taken,
        }
        self._is_known = self._store.roster.worker_heartbeat(
            self._id,
            info=info,
            tasks=None if self._is_known else self._known_targets(),
            received=received,
            active=self._job_ids(
                request for request in active if self._pool != "prefork" or _is_alive(request)
            ),
            held=self._job_ids(self._waiting()),
        )
        self._flush_reports()

    def _waiting(self) -> list[Any]:
        """Return the requests that wait for the pool, for their time, or for a rate limit."""
        buckets = filter(None, list(self._consumer.task_buckets.values()))
        limited = [request for bucket in buckets for request, _ in bucket.contents.copy()]
        listed = [*_snapshot(state.reserved_requests), *_snapshot(state.scheduled_requests)]
        return [*limited, *listed, *(self._parting or ())]

    def _flush_reports(self) -> None:
        while self._reports:
            report = self._reports.popleft()
            try:
                report()
            except StoreUnavailable:
                self._reports.appendleft(report)
                raise

    def _known_targets(self) -> list[str]:
        registry = self._catalog.registry
        return [
            *self._catalog.app.tasks,
            *(names.SYSTEM + name for name in registry.systems),
            *(names.BACKLOG + name for name in registry.backlogs),
        ]

    def _job_ids(self, requests: Iterable[Any]) -> list[str]:
        ids: list[str] = []
        for request in requests:
            if header := job_header(self._store, request.request_dict):
                pack = header[0] == "agent" and request.kwargs.get("jobs")
                ids += pack or [job_id_of(request, request.request_dict)]
        return ids

    def _on_received(self, request: Any, **_: Any) -> None:
        self._taken += 1
        if self._taken % _TIDY_EVERY == 0 and self._consumer.hub:
            _drop_cancelled(self._consumer.hub.timer._queue)
        if self._parting is not None:
            self._parting.append(request)
        delivery = request.delivery_info
        if not delivery.get("priority"):
            self._arrivals.append(delivery.get("routing_key") or "")

    def _on_revoked(self, request: Any, expired: bool = False, **_: Any) -> None:
        # Celery gives this signal the task's context, where other signals give the worker's request.
        if header := job_header(self._store, request.headers):
            pack = header[0] == "agent" and request.kwargs.get("jobs")
            ids = pack or [job_id_of(request, request.headers)]
            outcome, reason = ("expired", "its message expired") if expired else ("cancelled", "revoked")
            self._reports.append(partial(self._store.jobs.cancel, ids, reason, state=outcome))

    def _on_unknown(self, name: str, id: str, message: Any, **_: Any) -> None:
        if job_header(self._store, message.headers):
            self._reports.append(partial(self._store.jobs.put_back, [id], unknown=f"unknown task: {name}"))

    def _on_shutting_down(self, **_: Any) -> None:
        self._parting = self._waiting()

    def _on_shutdown(self, **_: Any) -> None:
        self._ticker.stop()
        with suppress(StoreUnavailable):
            self._store.roster.worker_leaves(self._id)


def _drop_cancelled(timers: list[Any]) -> None:
    """Prefork keeps a finished task's time limit in its heap until it would have run out, an hour later."""
    timers[:] = [timer for timer in timers if not timer.entry.canceled]
    heapq.heapify(timers)


def _snapshot(requests: Any) -> list[Any]:
    # Copying the underlying set is one step for the interpreter, so the consumer cannot change it halfway.
    return [request for reference in requests.data.copy() if (request := reference()) is not None]


def _is_alive(request: Any) -> bool:
    """Celery goes on listing a request for ten seconds after its process has died."""
    pid = request.worker_pid or os.getpid()
    try:
        os.kill(pid, 0)
        # It may take five seconds to reap the process, which until then still takes signals.
        return not (hasattr(os, "waitid") and os.waitid(os.P_PID, pid, os.WEXITED | os.WNOHANG | os.WNOWAIT))
    except ChildProcessError:
        return True
    except ProcessLookupError:
        return False
