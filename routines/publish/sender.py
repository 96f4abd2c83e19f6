"""Publishes jobs' messages in batches, then marks the jobs as sent."""

import os
import threading
import uuid
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, NamedTuple

from kombu.exceptions import OperationalError

from routines.definitions.catalog import Catalog
from routines.definitions.declarations import read_options
from routines.errors import RoutinesError
from routines.model import names
from routines.model.checks import error_text, from_json
from routines.model.entry import Definition
from routines.schedule.policy import Policy
from routines.store import Store
from routines.store.link import Meanwhile

if TYPE_CHECKING:
    from routines.publish.outbox import Outbox
    from routines.publish.routes import Route

_HARD_LIMIT_GRACE = 10
_MOST_ROUTES = 2000
_TASKS = {
    "flow": names.RUN_FLOW,
    "system": names.DISPATCH_SYSTEM_TASK,
    "agent": names.RUN_SYSTEM_TASK,
    "pass": names.DRAIN_BACKLOG,
}


class BrokerUnavailable(RoutinesError, ConnectionError):
    """The jobs stay unsent, and a beat will send them."""


class Outgoing(NamedTuple):
    id: str
    kind: str
    routine: str
    definition: Definition | None  # None for a backlog's pass.
    agent: str | None = None
    retries: int = 0


class Sender:
    def __init__(self, store: Store, catalog: Catalog) -> None:
        self._store = store
        self._catalog = catalog
        self._routes: dict[tuple[Any, ...], Route] = {}
        # By process: what a child inherits is neither used nor closed.
        self._outboxes: dict[int, Outbox] = {}
        self._locks: dict[int, threading.RLock] = {}  # An eager task may send jobs of its own.

    def send(self, jobs: Sequence[Outgoing], meanwhile: Meanwhile = None) -> None:
        if not jobs:
            return
        sent: dict[tuple[Route, str | None], list[str]] = defaultdict(list)
        failures: list[tuple[str, str, str]] = []
        with self._outbox() as outbox, outbox.sending():
            for job, ids in _packed(jobs):
                outbox.last_queue = None
                try:
                    route = self._publish(outbox, job, ids)
                except (OperationalError, *outbox.connection.connection_errors):
                    raise
                except Exception as error:
                    failures += [(id, "failed", error_text(error)) for id in ids]
                else:
                    sent[route, outbox.last_queue] += ids
        groups = [
            {"queue": queue or self._catalog.app.conf.task_default_queue, "ids": ids}
            | _present(acks_late=route.acks_late, priority=route.has_priority, expires=route.expires)
            for (route, queue), ids in sent.items()
        ]
        self._store.jobs.mark_sent(groups, failures, meanwhile)

    def depth(self, queue: str) -> int:
        with self._outbox() as outbox:
            return outbox.depth(queue)

    def disconnect(self) -> None:
        """The next message opens a new connection, and so declares its queue again."""
        if outbox := self._outboxes.pop(os.getpid(), None):
            outbox.discard()

    @contextmanager
    def _outbox(self) -> Iterator["Outbox"]:
        # Most commands send nothing, and need not load the transport.
        from routines.publish.outbox import Outbox

        pid = os.getpid()
        with self._locks.setdefault(pid, threading.RLock()):
            try:
                if pid not in self._outboxes:
                    self._outboxes[pid] = Outbox(
                        self._catalog.app, self._store.settings.socket_timeout / 1000
                    )
                yield self._outboxes[pid]
            except Exception as error:
                self.disconnect()
                raise BrokerUnavailable(f"the broker is unavailable: {error_text(error)}") from None

    def _publish(self, outbox: "Outbox", job: Outgoing, ids: list[str]) -> "Route":
        id, kind, routine, definition, agent, retries = job
        args: Sequence[Any] = ()
        kwargs: dict[str, Any]
        if kind == "task" and definition:
            key: tuple[Any, ...] = (definition.task, definition.options)
            args = from_json(definition.args) if definition.args else ()
            kwargs = from_json(definition.kwargs) if definition.kwargs else {}
        elif kind == "beat":
            entry = self._catalog.beat_schedule[0][routine]
            key = (kind, routine if entry.given.get("options") else entry.definition.task)
            args, kwargs = entry.arguments()
        else:
            timing = (definition.options, definition.policy.timeout) if definition else ()
            key = (kind, "" if kind == "flow" else routine, *timing)
            kwargs = {"routine": routine, "agent": agent} if agent else {"routine": routine}
            if len(ids) > 1:
                id, kwargs = str(uuid.uuid4()), {"routine": routine, "jobs": ids}
        route = self._routes.get(key) or self._new_route(key, job)
        route.send(outbox, id, args, kwargs, {names.HEADER: [self._store.namespace, kind, routine]}, retries)
        return route

    def _new_route(self, key: tuple[Any, ...], job: Outgoing) -> "Route":
        from routines.publish.routes import Route

        if job.kind == "task" and job.definition:
            task, options = job.definition.task, read_options(job.definition.options)
        elif job.kind == "beat":
            entry = self._catalog.beat_schedule[0][job.routine]
            task, options = entry.definition.task, entry.options()
        else:
            task, options = _TASKS[job.kind], self._library_options(job)
        if len(self._routes) >= _MOST_ROUTES:
            self._routes.clear()
        route = self._routes[key] = Route(self._catalog.app, task, options)
        return route

    def _library_options(self, job: Outgoing) -> dict[str, Any]:
        if job.definition:
            fans_out = job.kind == "system" and job.definition.kwargs
            options, timeout = job.definition.options, (Policy if fans_out else job.definition.policy).timeout
        elif backlog := self._catalog.registry.backlogs.get(job.routine.removeprefix(names.BACKLOG)):
            options, timeout = backlog.options, backlog.timeout
        else:
            options, timeout = "", Policy.timeout
        limits = {"soft_time_limit": timeout / 1000, "time_limit": timeout / 1000 + _HARD_LIMIT_GRACE}
        # Flower turns the name into a Prometheus label, so it may hold only what code declares.
        return {**read_options(options), **limits, "shadow": "flow" if job.kind == "flow" else job.routine}


def _packed(jobs: Sequence[Outgoing]) -> Iterator[tuple[Outgoing, list[str]]]:
    """Yield each message's first job with the ids of all its jobs."""
    packs: dict[str, tuple[Outgoing, list[str]]] = {}
    for job in jobs:
        if job.kind != "agent" or not job.definition or job.definition.policy.pack == 1:
            yield job, [job.id]
            continue
        _, ids = packs.setdefault(job.routine, (job, []))
        ids.append(job.id)
        if len(ids) == job.definition.policy.pack:
            yield packs.pop(job.routine)
    yield from packs.values()


def _present(**fields: Any) -> dict[str, Any]:
    return {name: value for name, value in fields.items() if value}
