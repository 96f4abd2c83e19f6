"""Keeps the gates up to date with this beat's code and the live workers, and has waiting jobs follow them."""

import random
from collections import Counter
from collections.abc import Collection, Iterator

from routines.definitions.catalog import Catalog
from routines.model import names
from routines.model.entry import entry_or_none
from routines.model.states import State
from routines.publish.routing import Routes
from routines.store import Store
from routines.store.enqueued import definition_of

_UNREAD_QUEUES = 10  # That one round looks at.


class Reviewer:
    def __init__(self, store: Store, catalog: Catalog) -> None:
        self._store = store
        self._catalog = catalog
        self._readers = Counter[str]()

    def declare_code(self) -> None:
        registry = self._catalog.registry
        steps = (name for name, step in registry.steps.items() if step.is_async)
        systems = (names.SYSTEM + name for name, system in registry.systems.items() if system.is_async)
        self._store.waiting.declare_code(registry.limits, dict.fromkeys((*steps, *systems), True))

    def count_readers(self) -> None:
        roster, self._readers = self._store.roster, Counter()
        for worker in roster.live(roster.workers()).values():
            self._readers.update(dict.fromkeys(worker["queues"], worker["capacity"]))
        self._store.waiting.set_readers(self._readers)

    def review_waiting(self) -> Iterator[None]:
        """Look at a page of waiting jobs, and at more for as long as that changes anything."""
        has_moved = True
        while has_moved:
            review, routes, moves = self._store.waiting.review(), Routes(self._catalog), []
            calls = self._store.enqueued.calls(review["jobs"])
            for job in review["jobs"]:
                if definition := definition_of(
                    job, calls, entry_or_none(review["entries"].get(job["routine"]))
                ):
                    queue = routes.queue(job["kind"], job["routine"], definition, job.get("agent"))
                    if queue and queue != job["queue"]:
                        moves.append((job["id"], job["queue"], queue))
            has_moved = bool(moves and self._store.waiting.reroute(moves)) or review["has_moved"]
            yield

    def review_unread(self, queues: Collection[str]) -> Iterator[None]:
        """Move jobs out of queues that no worker reads, if their routines now go to one that is read."""
        unread = [queue for queue in queues if self._readers and queue not in self._readers]
        for queue in random.sample(unread, min(len(unread), _UNREAD_QUEUES)):
            while self._move_some(queue):
                yield

    def _move_some(self, queue: str) -> bool:
        # Only Celery can make a task's own retry again, and a broadcast has no one queue.
        jobs = self._store.waiting.some_queued(queue)
        jobs = [
            job for job in jobs if job["state"] == State.QUEUED and not {"retries", "broadcast"} & job.keys()
        ]
        entries = self._store.timers.entries(list({job["routine"] for job in jobs}))
        calls, routes, moves = self._store.enqueued.calls(jobs), Routes(self._catalog), []
        for job in jobs:
            definition = definition_of(job, calls, entries.get(job["routine"]))
            if (
                new := routes.queue(job["kind"], job["routine"], definition, job.get("agent"))
            ) in self._readers:
                moves.append((job["id"], queue, new))
        return bool(moves and self._store.waiting.reroute(moves))
