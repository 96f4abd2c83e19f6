"""Reading job records, and the log of who changed what."""

import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from heapq import merge
from itertools import chain, groupby, islice, pairwise
from typing import Any, cast

import orjson

from routines.model.actor import current_actor
from routines.model.batches import batched
from routines.model.names import FLOW, TASK
from routines.model.states import ENDED, UNFINISHED, State
from routines.model.stored_job import StoredJob, from_later
from routines.schedule.values import LAST_MOMENT
from routines.store.link import pairs, read_object, under
from routines.store.scripts import StorePart, script

A_WHILE = 3_600_000  # Jobs that are due later than this would crowd the top of a listing.
MOST_CHILDREN = 5000
_PERIODS = 30
_IN_A_ROW = 5  # Single picks at even steps could always miss one of two agents that take turns.
_MARGIN = 60_000  # A child's end may be indexed a little after its parent's.


class History(StorePart):
    def read(self, ids: Sequence[str]) -> list[StoredJob]:
        found = zip(ids, map(read_record, self._link.many("HMGET", "jobs", ids)), strict=True)
        return [cast(StoredJob, record | {"id": id}) for id, record in found if record and "state" in record]

    def details(self, ids: Sequence[str]) -> list[dict[str, Any]]:
        return [read_object(text) or {} for text in self._link.many("HMGET", "details", ids)]

    def ids_of(
        self, owner: str, id: str, offset: int, limit: int, slots: tuple[int, int] | None = None
    ) -> tuple[list[str], int]:
        """Return a page of the jobs of a "routine" or "agent", newest first, or of a "parent", by agent."""
        low, high = _bounds(owner, id, slots)
        command = self._link.command
        bounds = (
            ("ZRANGEBYLEX", "history", low, high)
            if owner == "parent"
            else ("ZREVRANGEBYLEX", "history", high, low)
        )
        count = command("ZLEXCOUNT", "history", low, high)
        if owner != "routine" or not id.startswith(TASK):
            members, total = self._link.send(command(*bounds, "LIMIT", offset, limit), count)
            return _ids(members), total
        first, end = slots or (0, LAST_MOMENT)
        members, total, later, later_total = self._link.together(
            command(*bounds, "LIMIT", 0, depth := min(offset + limit, sys.maxsize)),
            count,
            command("ZREVRANGEBYSCORE", later_index(id), f"({end}", first, "WITHSCORES", "LIMIT", 0, depth),
            command("ZCOUNT", later_index(id), first, f"({end}"),
        )
        both = merge(members, _as_members(id, later), reverse=True)
        return _ids(list(islice(both, offset, depth))), total + later_total

    def slots_of(self, routine: str, last: int, limit: int) -> list[int]:
        """Return the slots of a routine's latest jobs up to `last`, newest first, and each once."""
        bounds = _bounds("routine", routine, (0, last + 1))[::-1]
        members = self._link.call("ZREVRANGEBYLEX", "history", *bounds, "LIMIT", 0, limit)
        return list(dict.fromkeys(int(member.split("\t")[1][:13]) for member in members))

    def jobs_at(self, routine: str, agent: str, slots: Sequence[int]) -> list[StoredJob]:
        """Return an agent's jobs of a routine for these slots, and for each slot the newest first."""
        reads = (
            self._link.command("ZREVRANGEBYLEX", "history", *_bounds("agent", agent, (slot, slot + 1))[::-1])
            for slot in slots
        )
        jobs = self.read([id for members in self._link.send(*reads) for id in _ids(members)])
        return [job for job in jobs if job["routine"] == routine]

    def walk(self, owner: str, id: str | None, slots: tuple[int, int] | None = None) -> Iterator[str]:
        """Yield the ids that `ids_of` has, oldest first, or with no `id` those of each owner in turn."""
        low, high = under(f"{owner[0]}:") if id is None else _bounds(owner, id, slots)
        members: Iterator[str] = chain.from_iterable(self._link.walk("history", low, high, 1000))
        if owner == "routine" and (id is None or id.startswith(TASK)):
            tasks = [id] if id else self._link.call("ZRANGE", "later", 0, -1)
            members = merge(members, *(self._walk_later(task, *slots or (0, LAST_MOMENT)) for task in tasks))
        for member in members:
            if not slots or slots[0] <= int(member.split("\t")[1][:13]) < slots[1]:
                yield member.rpartition("\t")[2]

    def _walk_later(self, routine: str, first: int, end: int) -> Iterator[str]:
        passed = 0  # Of the jobs whose slot is `first`.
        while flat := self._link.call(
            "ZRANGEBYSCORE", later_index(routine), first, f"({end}", "WITHSCORES", "LIMIT", passed, 1000
        ):
            yield from _as_members(routine, flat)
            last = int(flat[-1])
            first, passed = last, flat[1::2].count(flat[-1]) + (passed if last == first else 0)

    def ids_near(self, states: Sequence[str], since: int, until: int, last: int, limit: int) -> Iterator[str]:
        """Yield jobs in these states that may belong to a range of time, as no index orders them by slot.

        It takes up to `limit` each of those that ended in it, soonest after it up to `last`, and not yet.
        """
        for position, (keys, low, high) in enumerate(self._near(states, since, until, last)):
            is_backwards = position == 0
            command, *bounds = (
                ("ZREVRANGEBYSCORE", high, low) if is_backwards else ("ZRANGEBYSCORE", low, high)
            )
            ranges = (self._link.call(command, key, *bounds, "WITHSCORES", "LIMIT", 0, limit) for key in keys)
            rows = (pairs(flat).items() for flat in ranges)
            nearest = merge(*rows, key=lambda row: float(row[1]), reverse=is_backwards)
            yield from (id for id, _ in islice(nearest, limit))

    def sample_ended(self, state: str, since: int, until: int, most: int) -> list[tuple[list[str], int]]:
        """Return about `most` of the jobs that ended so in that time, as samples with their totals.

        Each period has a sample, spread evenly by rank, so that a burst cannot hide a few slow jobs.
        """
        key, command = f"jobs:{state}", self._link.command
        edges = (until - (until - since) * n // _PERIODS for n in range(1, _PERIODS + 1))
        ranks = [0, *self._link.send(*(command("ZCOUNT", key, edge, "+inf") for edge in edges))]
        periods = [(first, end - first) for first, end in pairwise(ranks) if end > first]
        reads = []
        for first, total in periods:
            picks = max(most // len(periods) // _IN_A_ROW, 1)
            picks, size = (
                (1, total) if ranks[-1] <= most or total <= picks * _IN_A_ROW else (picks, _IN_A_ROW)
            )
            starts = (first + (total * (2 * pick + 1) // picks - size) // 2 for pick in range(picks))
            reads.append([command("ZREVRANGE", key, start, start + size - 1) for start in starts])
        replies = iter(self._link.send(*chain.from_iterable(reads)))
        samples = (list(chain.from_iterable(islice(replies, len(each)))) for each in reads)
        return [(ids, total) for ids, (_, total) in zip(samples, periods, strict=True)]

    def count_near(self, states: Sequence[str], since: int, until: int, last: int) -> list[int]:
        """Return how many jobs there are in each of the three parts of `ids_near`."""
        return [sum(self._link.each("ZCOUNT", *part)) for part in self._near(states, since, until, last)]

    def _near(
        self, states: Sequence[str], since: int, until: int, last: int
    ) -> list[tuple[list[str], str, str]]:
        ended, unfinished = (self.indexes([s for s in states if s in group]) for group in (ENDED, UNFINISHED))
        if State.RUNNING in states:
            unfinished.append("stopping")
        return [
            (ended, f"{since}", f"({until}"),
            (ended, f"{until}", f"{last}"),
            (unfinished, "-inf", "+inf"),
        ]

    def stopping(self) -> list[StoredJob]:
        """Return the jobs that are cancelled and still run. Each takes up a place on a worker."""
        return self.read(self._link.call("ZRANGE", "stopping", 0, -1))

    def has_stopping_child(self, parent: StoredJob) -> bool:
        is_cancelled = parent["state"] == State.CANCELLED and "children" in parent
        return is_cancelled and any(job.get("parent") == parent["id"] for job in self.stopping())

    def ids_starting(self, prefix: str) -> list[str]:
        """Return the jobs whose ids start with these hex digits. It goes through every id, in pages."""
        return sorted(
            {
                id
                for page in self._link.scan("HSCAN", "jobs", "MATCH", f"{prefix}*", count=5000)
                for id in page
            }
        )

    def children(self, parent: str, *, after: str | None = None) -> Iterator[list[StoredJob]]:
        """Yield pages of a parent's children in order of agent, from the one after `after`."""
        low, high = under(f"p:{parent}\t")
        low = low if after is None else f"(p:{parent}\t{after}\n"
        return (self.read(_ids(members)) for members in self._link.walk("history", low, high))

    def ended_children(self, parent: StoredJob, states: Sequence[str]) -> Iterator[list[StoredJob]]:
        """Yield pages of a parent's children in these states, from among the first to end after its start."""
        start, end = parent["created"], parent["since"] + _MARGIN
        seen: set[str] = set()
        for limit in (20, 1200, MOST_CHILDREN):  # Most callers stop early.
            near = [id for id in self.ids_near(states, start, start, end, limit) if id not in seen]
            seen.update(near)
            for ids in batched(near, 200):
                yield [child for child in self.read(ids) if child.get("parent") == parent["id"]]
            if len(seen) < limit:
                return

    def sizes(self, owner: str) -> Iterator[list[tuple[str, int, StoredJob | None]]]:
        """Yield pages of each "routine" or "parent" as its prefix, its number of jobs, and one record.

        That record is a routine's oldest job, or the parent itself.
        """
        low, high = under(f"{owner[0]}:")
        while members := self._link.call("ZRANGEBYLEX", "history", low, high, "LIMIT", 0, 500):
            groups = {id: list(group) for id, group in groupby(members, lambda member: member.split("\t")[0])}
            sizes = {id: len(group) for id, group in groups.items()}
            last = next(reversed(groups))
            sizes[last], low = self._link.call("ZLEXCOUNT", "history", *under(f"{last}\t")), f"({last}\n"
            ids = [id[2:] for id in groups] if owner == "parent" else _ids([g[0] for g in groups.values()])
            records = {record["id"]: record for record in self.read(ids)}
            yield [(f"{id}\t", sizes[id], records.get(job)) for id, job in zip(groups, ids, strict=True)]

    def recent(self, routines: Sequence[str], count: int) -> list[list[StoredJob]]:
        """Return the latest jobs of each routine, newest first. A flow's runs for later are left out."""
        now = self._link.recent_now() + 1000
        reads = (
            self._link.command("ZREVRANGEBYLEX", "history", *_so_far(id, now)[::-1], "LIMIT", 0, count)
            for id in routines
        )
        pages = [_ids(members) for members in self._link.send(*reads)]
        records = {record["id"]: record for record in self.read([id for page in pages for id in page])}
        return [[records[id] for id in page if id in records] for page in pages]

    def between(self, routine: str, first: int, last: int, limit: int = -1) -> list[StoredJob]:
        """Return a routine's jobs whose slots lie from `first` to `last`, newest first."""
        bounds = f"(r:{routine}\t{last + 1:013}", f"[r:{routine}\t{first:013}"
        return self.read(_ids(self._link.call("ZREVRANGEBYLEX", "history", *bounds, "LIMIT", 0, limit)))

    def forgotten(self, routines: Sequence[str]) -> list[tuple[int, str] | None]:
        """Return the slot and outcome of each routine's latest job whose record retention has deleted."""
        return [(gist[0], gist[1]) if gist else None for gist in self._gists(routines)]

    def _gists(self, routines: Sequence[str]) -> list[list[Any]]:
        return [orjson.loads(text or "[]") for text in self._link.many("HMGET", "forgotten", routines)]

    def ids_in(self, state: str | None, offset: int, limit: int) -> tuple[list[str], int]:
        """Return a page of the jobs in a state or in any.

        Unfinished ones come first, then the latest to end, and last those that are not due for a while.
        """
        indexes = [self.indexes([state])] if state else [self.indexes(UNFINISHED), self.indexes(ENDED)]
        if state == State.RUNNING:
            indexes.append(["stopping"])
        far = {} if state else self.far_off()
        # Each part is an index, how many of its highest to pass over, and how many to take.
        groups = [
            [
                (key, far.get(key, 0), size - far.get(key, 0))
                for key, size in zip(keys, self._link.each("ZCARD", keys), strict=True)
            ]
            for keys in indexes
        ]
        groups.append([(key, 0, size) for key, size in far.items()])
        ids: list[str] = []
        total = 0
        for group in groups:
            parts = [part for part in group if part[2] > 0]
            count = sum(size for *_, size in parts)
            start, stop = max(offset - total, 0), offset + limit - total
            if start < min(stop, count):
                first = start if len(parts) == 1 else 0
                reads = (
                    self._link.command(
                        "ZREVRANGE", key, skip + first, skip + min(stop, size) - 1, "WITHSCORES"
                    )
                    for key, skip, size in parts
                )
                ranges = (pairs(flat).items() for flat in self._link.send(*reads))
                newest = merge(*ranges, key=lambda row: -float(row[1]))
                ids += [id for id, _ in islice(newest, start - first, stop - first)]
            total += count
        return ids, total

    def ids_queued(self, queue: str, offset: int, limit: int) -> list[str]:
        return list(self._link.call("ZRANGE", f"jobs:queued:{queue}", offset, offset + limit - 1))

    def far_off(self) -> dict[str, int]:
        """Count the jobs that are not due for a while, by their index."""
        keys = self.indexes([State.WAITING])
        counts = self._link.each("ZCOUNT", keys, f"({self._link.recent_now() + A_WHILE}", "+inf")
        return dict(zip(keys, counts, strict=True))

    def counts(self) -> dict[str, int]:
        """Return the number of records in each state."""
        states = tuple(State)
        counts: dict[str, int] = dict.fromkeys(states, 0)
        keys = self.indexes(states)
        for key, size in zip(keys, self._link.each("ZCARD", keys), strict=True):
            counts[key.split(":")[1]] += size
        stopping = min(self._link.call("ZCARD", "stopping"), counts[State.CANCELLED])
        counts[State.RUNNING] += stopping
        counts[State.CANCELLED] -= stopping
        return counts

    def indexes(self, states: Sequence[str]) -> list[str]:
        queues = self._link.call("SMEMBERS", "queues") if State.QUEUED in states else []
        plain = [f"jobs:{state}" for state in states if state != State.QUEUED]
        tasks = self._link.call("ZRANGE", "later", 0, -1) if State.WAITING in states else []
        return [*plain, *(f"jobs:queued:{queue}" for queue in queues), *map(later_index, tasks)]

    def note_change(self, action: str, target: str, detail: str | None = None) -> None:
        self._note_change(change_record(action, target, detail))

    @script("note_change")
    def _note_change(self, change: Mapping[str, str | None]) -> None: ...

    def changes(self) -> list[dict[str, Any]]:
        return [record for text in self._link.call("LRANGE", "audit", 0, -1) if (record := read_object(text))]


def read_record(text: str | None) -> dict[str, Any] | None:
    """Decode a job's record, in either of its forms. One that was damaged by hand reads as absent."""
    if not text or text[0] != "[":
        return read_object(text)
    with suppress(orjson.JSONDecodeError, KeyError, TypeError):
        return from_later(orjson.loads(text))
    return None


def later_index(routine: str) -> str:
    """Return the key that has a task's enqueued jobs by slot, until that comes."""
    return f"jobs:{State.WAITING}:{routine}"


def _as_members(routine: str, scored: Sequence[str]) -> list[str]:
    return [f"r:{routine}\t{int(slot):013}\t{id}" for id, slot in pairs(scored).items()]


def change_record(action: str, target: str, detail: str | None) -> dict[str, str | None]:
    return {"by": current_actor(), "action": action, "target": target, "detail": detail}


def _bounds(owner: str, id: str, slots: tuple[int, int] | None) -> tuple[str, str]:
    prefix = f"{owner[0]}:{id}\t"
    return (f"[{prefix}{slots[0]:013}", f"({prefix}{slots[1]:013}") if slots else under(prefix)


def _so_far(routine: str, now: int) -> tuple[str, str]:
    return _bounds("routine", routine, (0, now) if routine.startswith(FLOW) else None)


def _ids(members: Sequence[str]) -> list[str]:
    return [member.rpartition("\t")[2] for member in members]
