"""A broker, a result backend and a worker in the test's own process. Messages are Celery's real ones."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import copy_context
from datetime import datetime
from heapq import heappop, heappush
from itertools import count
from typing import Any

from celery.app import trace
from celery.worker.request import Request

from routines.celery_internals.isolation import isolated, overridden
from routines.definitions.catalog import Catalog
from routines.model.states import State
from routines.signals import logger
from routines.store import Store
from routines.worker.guard import guard_tasks
from routines.worker.header import read_header

_NAME = "test@localhost"


class Worker:
    def __init__(self, store: Store, catalog: Catalog, now: Callable[[], datetime]) -> None:
        self._store = store
        self._catalog = catalog
        self._now = now
        self._waiting: list[tuple[datetime, int, Any]] = []
        self._order = count()
        self._tracers: dict[str, Callable[..., object]] = {}

    def __len__(self) -> int:
        return len(self._waiting)

    @property
    def next_due(self) -> datetime | None:
        return self._waiting[0][0] if self._waiting else None

    @contextmanager
    def attached(self) -> Iterator[None]:
        """Take all that the app sends, tasks' own `delay` and `retry` included."""
        app = self._catalog.app
        guard_tasks(self._store, self._catalog)
        with (
            isolated(app, self._receive) as self._isolate_task,
            overridden(app, now=lambda: self._now().astimezone(app.timezone)),
            overridden(app.conf, task_always_eager=False),
        ):
            yield

    def run_one(self) -> bool:
        """Run the oldest message that is due, and return whether there was one."""
        if not self._waiting or self._waiting[0][0] > self._now():
            return False
        message = heappop(self._waiting)[2]
        store, catalog = self._store, self._catalog
        name, id = message.headers["task"], message.headers["id"]
        if name not in catalog.app.tasks:
            logger.error("No task is named %r", name)
            if read_header(store, message.headers):
                store.jobs.put_back([id], unknown=f"unknown task: {name}")
            return True
        self._isolate_task(catalog.app.tasks[name])  # The test may have declared it since.
        request = Request(message, app=catalog.app, hostname=_NAME)
        if request.expires and request.expires < self._now():
            store.jobs.cancel([id], "its message expired", state=State.EXPIRED)
            return True
        if name not in self._tracers:
            self._tracers[name] = trace.build_tracer(name, request.task, app=catalog.app, hostname=_NAME)
        context = {**request.request_dict, **(message.payload[2] or {})}
        copy_context().run(self._tracers[name], id, request.args, request.kwargs, context)
        return True

    def _receive(self, message: Any) -> None:
        if "task" in message.headers:
            eta = message.headers.get("eta")
            due = datetime.fromisoformat(eta) if eta else self._now()
            heappush(self._waiting, (due, next(self._order), message))
