"""Runs in a worker's main process: renews its jobs' leases, and reports what becomes of their messages."""

import os
import socket
import sys
import threading
import time
from collections import Counter, deque
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING, Any

from celery import signals
from celery.worker import state

from routines import names
from routines.errors import RoutinesError, StoreUnavailable
from routines.jobs.guard import job_header
from routines.signals import logger

if TYPE_CHECKING:
    from routines.core import Core


class Keeper:
    """Under prefork this thread is in the parent, so a job that holds the GIL still has its lease renewed."""

    def __init__(self, core: "Core", consumer: Any) -> None:
        self._core = core
        self._consumer = consumer
        self._store = core.open_store()  # Its connections are this thread's alone.
        self._id = f"{consumer.hostname}:{os.getpid()}"
        self._pool = type(consumer.pool).__module__.rpartition(".")[2]
        self._is_running = True
        self._is_known = False
        # Signal handlers run in the consumer's loop, which must not wait on Redis. They leave work here.
        self._arrivals: deque[str] = deque()
        self._errands: deque[Callable[[], object]] = deque()

    def start(self) -> None:
        signals.task_received.connect(self._on_received)
        signals.task_revoked.connect(self._on_revoked)
        signals.task_unknown.connect(self._on_unknown)
        signals.worker_shutdown.connect(self._on_shutdown)
        monkey = sys.modules.get("gevent.monkey")
        if monkey and monkey.is_module_patched("threading"):
            # A patched thread is a greenlet, which a busy job would starve.
            sys.modules["gevent"].get_hub().threadpool.spawn(self._run)
        else:
            threading.Thread(target=self._run, name="routines-keeper", daemon=True).start()

    def _run(self) -> None:
        is_failing = False
        while self._is_running:
            try:
                self._pulse()
                is_failing = False
            except Exception as error:
                if not is_failing:
                    logger.warning(
                        "Leases cannot be renewed: %s", error, exc_info=not isinstance(error, RoutinesError)
                    )
                is_failing = True
            time.sleep(self._core.settings.pulse)

    def _pulse(self) -> None:
        active = _snapshot(state.active_requests)
        for request in active:
            if request.id in state.revoked and (ids := self._job_ids([request])):
                self._store.jobs.cancel(ids, "revoked")
        waiting = [*_snapshot(state.reserved_requests), *_snapshot(state.scheduled_requests)]
        received = Counter(self._arrivals.popleft() for _ in range(len(self._arrivals)))
        info = {
            "name": self._consumer.hostname,
            "host": socket.gethostname(),
            "pid": os.getpid(),
            "queues": [queue.name for queue in getattr(self._consumer.task_consumer, "queues", ())],
            "active": len(active),
            # A busy solo worker may have a message in its socket that nothing here can see.
            "is_blind": self._pool == "solo" and bool(active),
        }
        self._is_known = self._store.roster.worker_pulse(
            self._id,
            info=info,
            tasks=None if self._is_known else self._known_targets(),
            received=received,
            active=self._job_ids(
                request for request in active if self._pool != "prefork" or _is_alive(request)
            ),
            held=self._job_ids(waiting),
        )
        while self._errands:
            self._errands[0]()
            self._errands.popleft()

    def _known_targets(self) -> list[str]:
        registry = self._core.registry
        return [
            *self._core.app.tasks,
            *(names.SYSTEM + name for name in registry.systems),
            *(names.BACKLOG + name for name in registry.backlogs),
        ]

    def _job_ids(self, requests: Iterable[Any]) -> list[str]:
        ids: list[str] = []
        for request in requests:
            if header := job_header(self._core, request.request_dict):
                ids += (header[0] == "agent" and request.kwargs.get("jobs")) or [request.id]
        return ids

    def _on_received(self, request: Any, **_: Any) -> None:
        delivery = request.delivery_info
        if not delivery.get("priority"):
            self._arrivals.append(delivery.get("routing_key") or "")

    def _on_revoked(self, request: Any, expired: bool = False, **_: Any) -> None:
        if header := job_header(self._core, request.headers):
            ids = (header[0] == "agent" and request.kwargs.get("jobs")) or [request.id]
            outcome, reason = ("expired", "its message expired") if expired else ("cancelled", "revoked")
            self._errands.append(partial(self._store.jobs.cancel, ids, reason, state=outcome))

    def _on_unknown(self, name: str, id: str, message: Any, **_: Any) -> None:
        if job_header(self._core, message.headers):
            self._errands.append(partial(self._store.jobs.put_back, [id], unknown=f"unknown task: {name}"))

    def _on_shutdown(self, **_: Any) -> None:
        self._is_running = False
        with suppress(StoreUnavailable):
            self._core.store.roster.worker_leaves(self._id)


def _snapshot(requests: Any) -> list[Any]:
    # Copying the underlying set is one step for the interpreter, so the consumer cannot change it halfway.
    return [request for reference in requests.data.copy() if (request := reference()) is not None]


def _is_alive(request: Any) -> bool:
    """Celery goes on listing a request for ten seconds after its process has died."""
    try:
        os.kill(request.worker_pid or os.getpid(), 0)
    except ProcessLookupError:
        return False
    return True
