"""Routines' entries, timers and flows: reading them to plan, and writing what was planned."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple, Required, TypedDict

from routines.model.batches import batched
from routines.model.entry import Entry, entry_or_none
from routines.model.names import FLOW
from routines.model.routes import Route
from routines.model.states import Kind
from routines.store.enqueued import Enqueued
from routines.store.jobs import Ready, Sent
from routines.store.link import Meanwhile, read_object, under
from routines.store.scripts import StorePart, script
from routines.store.sources import Fence, fenced

PARKED = "inf"  # The score of a timer that has no next slot.


class Stored(NamedTuple):
    entry: str | None
    score: str | None
    flow: str | None

    @property
    def slot(self) -> int | None:
        return slot_of(self.score)


class Write(NamedTuple):
    """A row of declare.lua."""

    id: str
    old_entry: str | bool
    anchor_and_definition: str
    is_new_generation: bool
    score: str | bool
    flow: str | bool
    is_code: bool
    old_flow: str | bool = False
    differences: str | bool = False  # For the log of changes.


class Claim(Route, total=False):
    """What is to become of a timer that is due."""

    id: Required[str]
    kind: Required[Kind]
    gen: Required[int]
    slot: Required[str]  # Its score as it was read.
    next: Required[str]
    runs: Required[list[int | str]]  # Each slot to run, followed by its job's id.
    overlap: Required[str]
    missed: tuple[int, ...]  # The first, the last and their number.
    deadline: tuple[int, int, int]  # The first and the last of all those slots, and the deadline.
    is_catching_up: bool
    is_once: bool
    agent: str
    jitter: int
    max_runs: int
    denied: str  # The task.
    zones: list[list[str]]  # Of a local schedule: those of each slot to run.
    zones_read: str  # The last field of its entry.
    polled: str  # When a custom schedule said that it was due.


class Due(TypedDict):
    now: int
    epoch: str | bool  # The store's birth.
    wake: int  # When there may be more.
    timers: list[str]  # Each id, followed by its score.
    entries: list[str]
    jobs: list[Ready]
    job_entries: dict[str, str]  # By routine.


class TimerStore(StorePart):
    def read(self, ids: Sequence[str]) -> list[Stored]:
        """Return one consistent view of each routine."""
        if not ids:
            return []
        command = self._link.command
        reads = [command("HMGET", "routines", *ids), command("ZMSCORE", "timers", *ids)]
        if any(id.startswith(FLOW) for id in ids):
            reads.append(
                command("HMGET", "flows", *(id[len(FLOW) :] if id.startswith(FLOW) else "" for id in ids))
            )
        entries, scores, *flows = self._link.together(*reads)
        return list(map(Stored, entries, scores, flows[0] if flows else [None] * len(ids)))

    def entries(self, ids: Sequence[str]) -> dict[str, Entry]:
        """Return the entries by id, leaving out those that are missing or damaged."""
        found = zip(ids, map(entry_or_none, self._link.many("HMGET", "routines", ids)), strict=True)
        return {id: entry for id, entry in found if entry}

    def entry(self, id: str) -> Entry | None:
        return self.entries([id]).get(id)

    def write(
        self, writes: Sequence[Write], *, by: str | None, is_guess: bool, sync: Fence | None = None
    ) -> dict[str, Stored]:
        """Apply the writes, and return what is stored for those whose plan was out of date."""
        rows = list(map(tuple, writes))
        stale = fenced(self._declare(rows, by, is_guess, sync))
        return {id: Stored(*(None if part is False else part for part in parts)) for id, *parts in stale}

    def remove(
        self,
        ids: Sequence[str],
        *,
        orphans: bool = False,
        roster: str | None = None,
        sync: Fence | None = None,
    ) -> list[str]:
        """Remove routines. With the `roster` that the caller saw, retire them as code instead.

        With a source's `sync`, retire those that it owns.
        """
        removed = [
            id for page in batched(ids, 200) for id in fenced(self._remove(page, orphans, roster, sync))
        ]
        if roster is None and sync is None:  # A retired routine's jobs are still owed.
            Enqueued(self._link).refuse_for(ids)
        return removed

    def move(self, moves: Sequence[tuple[str, Stored, int | None]]) -> list[str]:
        """Set timers that are still as they were read, and return their ids."""
        rows = [(id, seen.entry, seen.score or False, score_of(slot)) for id, seen, slot in moves]
        return self._set_timers(rows) if rows else []

    def flag(self, id: str, seen: Stored, problem: str, *, park: bool) -> None:
        score = PARKED if park or not seen.score else seen.score
        self._set_timers([(id, False, seen.score or False, score, problem)])

    def retired(self, keys: Sequence[tuple[str, str]]) -> list[dict[str, Any] | None]:
        """Return the anchor and slot kept for each (id, recurrence) that was replaced or retired."""
        return list(map(read_object, self._link.many("HMGET", "retired", ["\t".join(key) for key in keys])))

    @script("due")
    def due(self, *, offset: int, limit: int, foreign: Sequence[str], can_send: bool) -> Due:
        """Admit the jobs whose time or turn has come, and read the timers that are due."""

    @script("claim")
    def claim(
        self,
        rows: Sequence[Claim],
        *,
        is_for_beats: bool = False,
        sent: Sent | None = None,
        meanwhile: Meanwhile = None,
    ) -> list[str | Ready]:
        """Advance timers and make their jobs. Return those to send, as ids unless they may be packed.

        `sent` is recorded first, which saves a beat in a burst from waiting for that.
        """

    def last_polled_run(self, id: str, anchor: int) -> int:
        """The anchor counts as a run. It is the later one if the timer came from another scheduler."""
        return max(int(self._link.call("HGET", "polled", id) or 0), anchor)

    def code_ids(self, prefix: str = "") -> list[str]:
        """Return, in order, the routines that code declares."""
        return sorted(id for id in self._link.call("SMEMBERS", "code") if id.startswith(prefix))

    def pages_of_ids(self) -> Iterator[list[str]]:
        """Yield every id that has an entry, then those with only a flow or only a timer. Some may repeat."""
        link = self._link
        for page in link.scan("HSCAN", "routines"):
            yield list(page)
        for command, key, prefix in (("HSCAN", "flows", FLOW), ("ZSCAN", "timers", "")):
            for page in link.scan(command, key):
                ids = [prefix + id for id in page]
                entries = link.many("HMGET", "routines", ids)
                yield [id for id, entry in zip(ids, entries, strict=True) if not entry]

    def flow_ids(self, *, after: str | None = None, offset: int = 0, limit: int) -> list[str]:
        low, high = under("f:")
        low = low if after is None else f"(f:{after}"
        members = self._link.call("ZRANGEBYLEX", "index", low, high, "LIMIT", offset, limit)
        return [member[2:] for member in members]

    def flow_count(self) -> int:
        return int(self._link.call("HLEN", "flows"))

    def flows(self, ids: Sequence[str]) -> list[str | None]:
        return self._link.many("HMGET", "flows", ids)

    def seen(self, routine: str, marks: Sequence[str]) -> list[bool]:
        return [score is not None for score in self._link.many("ZMSCORE", f"seen:{routine}", marks)]

    @script("declare")
    def _declare(
        self, rows: Sequence[tuple[Any, ...]], by: str | None, is_guess: bool, sync: Fence | None
    ) -> list[list[Any]] | None: ...

    @script("remove")
    def _remove(
        self, ids: Sequence[str], orphans: bool, roster: str | None, sync: Fence | None
    ) -> list[str] | None: ...

    @script("set_timers")
    def _set_timers(self, rows: Sequence[tuple[str | bool | None, ...]]) -> list[str]: ...


def slot_of(score: str | None) -> int | None:
    return None if score is None or score == PARKED else int(max(float(score), 0))


def score_of(slot: int | None) -> str:
    return PARKED if slot is None else str(slot)
