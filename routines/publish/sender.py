"""Publishes jobs' messages in batches, then marks the jobs as sent."""

import os
import threading
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol, cast

from kombu.exceptions import OperationalError

from routines.definitions.catalog import Catalog
from routines.errors import InvalidInput, RoutinesError
from routines.model.calls import Call
from routines.model.checks import error_text
from routines.model.entry import Definition
from routines.model.states import Kind, State
from routines.publish.routing import Routes
from routines.signals import logger
from routines.store import Store
from routines.store.jobs import Ready, Sent, SentGroup

if TYPE_CHECKING:
    from routines.publish.outbox import Outbox


class BrokerUnavailable(RoutinesError, ConnectionError):
    """The jobs stay unsent, and a beat will send them."""


class Outgoing(NamedTuple):
    """A job that is ready to be sent."""

    id: str
    kind: str
    routine: str
    definition: Definition | None  # None for a backlog's pass.
    agent: str | None = None
    retries: int = 0
    pack: int = 1
    is_async: bool = False
    headers: str = ""  # An enqueued task's, if its own `apply_async` has run already: see `drafts.py`.
    revision: int = 0
    arguments: tuple[list[Any], dict[str, Any]] | None = None  # An entry's, if they are already evaluated.

    @classmethod
    def of(cls, job: Ready, definition: Definition | None, call: Call | None = None) -> "Outgoing":
        described = job["id"], job["kind"], job["routine"], definition, job.get("agent")
        return cls(
            *described,
            job.get("retries", 0),
            job["pack"],
            job.get("is_async", False),
            call.headers if call else "",
            job.get("revision", 0),
        )


class EntryScheduler(Protocol):
    """The Celery scheduler of a beat."""

    def runs_only(self, packages: tuple[str, ...]) -> bool:
        """Say whether nothing but these packages has replaced its `apply_entry` or `apply_async`."""

    def send_entry(self, entry: Any, producer: Any) -> None:
        """Pass a `ScheduleEntry` through `apply_entry`, and raise what that would swallow."""


class Sender:
    """Sends jobs from any thread or process, each process over one connection."""

    def __init__(self, store: Store, catalog: Catalog) -> None:
        self._store = store
        self._catalog = catalog
        self.scheduler: EntryScheduler | None = None
        # By process: what a child inherits is neither used nor closed.
        self._outboxes: dict[int, Outbox] = {}
        self._locks: dict[int, threading.RLock] = {}  # An eager task may send jobs of its own.

    def check_settings(self) -> None:
        """Raise `InvalidInput` if the app's messages could not name their jobs."""
        if self._catalog.app.conf.task_protocol != 2:
            raise InvalidInput(
                "task_protocol: routines need protocol 2, Celery's default; remove the setting"
            )

    def send(self, jobs: Sequence[Outgoing]) -> None:
        """Send the jobs, and fail any whose message cannot be made. Raises `BrokerUnavailable`."""
        if jobs:
            self._store.jobs.mark_sent(self.publish(jobs))

    def publish(self, jobs: Sequence[Outgoing]) -> Sent:
        """Like `send`, but the caller must record what this returns."""
        # Most commands send nothing, and need not load Celery's scheduler and transport.
        from routines.publish.batch import Batch

        self.check_settings()
        sent: dict[tuple[Any, bool], list[str]] = defaultdict(list)
        failures: list[tuple[str, str, str]] = []
        logged = set()
        with self._outbox() as outbox, outbox.sending(len(jobs)):
            batch = Batch(self._catalog, self._store.namespace, outbox, self.scheduler)
            for job, ids in _packed(self._catalog, jobs):
                try:
                    sent[batch.publish(job, ids)] += ids
                except Exception as error:
                    if outbox.broker_error or isinstance(error, OperationalError):
                        raise
                    text = error_text(error)
                    failures += [(id, State.FAILED, text) for id in ids]
                    if text not in logged:
                        logged.add(text)
                        logger.exception("The message of %s could not be made: %s", job.routine, text)
                if outbox.broker_error:
                    raise outbox.broker_error
        groups = []
        for (delivery, acks_late), ids in sent.items():
            fields = {"ids": ids, "acks_late": acks_late, **(delivery._asdict() if delivery else {})}
            present = {name: value for name, value in fields.items() if value}
            groups.append(cast(SentGroup, {"queue": self._catalog.app.conf.task_default_queue} | present))
        return {"groups": groups, "failures": failures}

    def depth(self, queue: str) -> int:
        """Return how many messages the broker says wait in a queue. Raises `BrokerUnavailable`."""
        with self._outbox() as outbox:
            return outbox.depth(queue)

    def disconnect(self) -> None:
        """The next message opens a new connection, and so declares its queue again."""
        if outbox := self._outboxes.pop(os.getpid(), None):
            outbox.discard()

    @contextmanager
    def _outbox(self) -> Iterator["Outbox"]:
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


def _packed(catalog: Catalog, jobs: Sequence[Outgoing]) -> Iterator[tuple[Outgoing, list[str]]]:
    """Yield each message's first job with the ids of all its jobs."""
    packs: dict[object, tuple[Outgoing, list[str]]] = {}
    routes = Routes(catalog)
    for job in jobs:
        definition = job.definition
        if not definition or job.pack == 1:
            yield job, [job.id]
            continue
        queue = routes.queue(job.kind, job.routine, definition, job.agent)
        terms = definition.options, definition.policy.timeout, job.pack, job.is_async
        key = queue, terms, job.kind, job.kind == Kind.FLOW or job.routine
        _, ids = packs.setdefault(key, (job, []))
        ids.append(job.id)
        if len(ids) == job.pack:
            yield packs.pop(key)
    yield from packs.values()
