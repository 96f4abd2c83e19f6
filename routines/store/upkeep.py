"""The store's side of the watchdog. Long work is a generator that yields after each page."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from routines.model.batches import batched
from routines.model.entry import entry_or_none
from routines.model.states import State
from routines.store.history import History, later_index
from routines.store.scripts import StorePart, script


class Upkeep(StorePart):
    @script("watch")
    def watch(self, *, backlogs: Mapping[str, int]) -> dict[str, Any]:
        """Make the watchdog's round. `backlogs` holds the attempts of those that this code declares."""

    def job_gap_and_queues(self) -> tuple[int, dict[str, int]]:
        """Return how many jobs no index has, and by queue when its least recent job was sent or seen."""
        link, command = self._link, self._link.command
        queues = link.call("SMEMBERS", "queues")
        indexes = [f"jobs:queued:{queue}" for queue in queues]
        states = (f"jobs:{state}" for state in State if state != State.QUEUED)
        tasks = link.call("ZRANGE", "later", 0, -1)
        jobs, since, tasks_since, *sizes = link.together(
            command("HLEN", "jobs"),
            command("SMEMBERS", "queues"),
            command("ZRANGE", "later", 0, -1),
            *(command("ZCARD", index) for index in (*indexes, *states, *map(later_index, tasks))),
        )
        firsts = dict(zip(queues, link.each("ZRANGE", indexes, 0, 0, "WITHSCORES"), strict=True))
        for page in batched((queue for queue, first in firsts.items() if not first), 100):
            self._drop_empty_queues(page)
        gap = jobs - sum(sizes) if (set(since), set(tasks_since)) == (set(queues), set(tasks)) else 0
        return gap, {queue: int(float(first[1])) for queue, first in firsts.items() if first}

    @script("drop_empty_queues")
    def _drop_empty_queues(self, queues: Sequence[str]) -> None: ...

    def reindex_jobs(self) -> Iterator[None]:
        for page in self._link.scan("HSCAN", "jobs"):
            self._reindex(list(page))
            yield
        for index in History(self._link).indexes(tuple(State)):
            for page in self._link.scan("ZSCAN", index):
                self._reindex(list(page), index)
                yield

    def reindex_names(self) -> Iterator[None]:
        for hash, prefix in (("flows", "f:"), ("agents", "a:")):
            for page in self._link.scan("HSCAN", hash):
                self._mend_index(hash, prefix, list(page))
                yield
            for page in self._link.scan("ZSCAN", "index", "MATCH", f"{prefix}*"):
                ids = [member.removeprefix(prefix) for member in page]
                self._mend_index(hash, prefix, ids)
                yield

    def recount_targets(self) -> Iterator[None]:
        """A declaration that races with this leaves the total wrong, which starts another count."""
        counts: Counter[str] = Counter()
        for page in self._link.scan("HSCAN", "routines"):
            for entry in map(entry_or_none, page.values()):
                counts[entry.definition.task if entry and entry.definition.policy.enabled else ""] += 1
            yield
        writes = (self._link.command("HSET", "targets", task, count) for task, count in counts.items())
        self._link.together(self._link.command("DEL", "targets"), *writes)

    def agenda(self, now: int) -> tuple[bool, list[int]]:
        """Return whether a timer or a delayed job is due, and when the next of each kind will be."""
        keys = ("timers", "jobs:unsent", "jobs:waiting", "later", "resources", "deadlines")
        firsts = self._link.each("ZRANGEBYSCORE", keys, f"({now}", "(inf", "WITHSCORES", "LIMIT", 0, 1)
        is_due = any(self._link.each("ZCOUNT", keys, "-inf", now))
        return is_due, [int(float(first[1])) for first in firsts if first]

    def count_repairs(self, what: str, amount: int) -> None:
        self._link.call("HINCRBY", "counters", f"repair:{what}", amount)

    @script("note_damage")
    def note_damage(self, what: str) -> None: ...

    def damage(self) -> dict[str, int]:
        """Return each loss that could not be repaired, with when it was found."""
        return self._link.numbers("damage")

    def forget_damage(self) -> None:
        self._link.call("DEL", "damage")

    def counters(self) -> dict[str, int]:
        return self._link.numbers("counters")

    @script("reindex")
    def _reindex(self, ids: Sequence[str], index: str | None = None) -> None: ...

    @script("mend_index")
    def _mend_index(self, hash: str, prefix: str, ids: Sequence[str]) -> None: ...
