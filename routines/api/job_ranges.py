"""Finds the jobs that match several filters: a page of them for a listing, or all for an export."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain
from typing import Literal, NamedTuple

from routines.api.job_marks import FAILURES, still_open
from routines.api.paging import read_batches
from routines.errors import InvalidInput
from routines.model.batches import batched
from routines.model.checks import check_id
from routines.model.names import FLOW, SYSTEM
from routines.model.states import ENDED, UNFINISHED, State, StateName
from routines.model.stored_job import StoredJob
from routines.schedule.values import LAST_MOMENT, Moment, choice, moment
from routines.store.history import History

StateFilter = State | StateName | Literal["open", "unfinished"]
TimeFilter = Literal["slot", "end"]
MOST_FILTERED = 5_000
_GROUPS: dict[str, Sequence[str]] = {"open": FAILURES, "unfinished": UNFINISHED}
STATES: tuple[StateFilter, ...] = (*State, "open", "unfinished")
TIMES: tuple[TimeFilter, ...] = ("slot", "end")
_PAGE = 200
_LATEST_REPORT = 60_000  # A pack reports its jobs' ends together, so the index has them a little late.


class JobFilter(NamedTuple):
    """`owners` are fields that a record must have. Its slot or end is from `since` on, and before `until`."""

    owners: Mapping[str, str]
    state: str | None
    since: int
    until: int
    by: str

    @classmethod
    def read(
        cls, since: Moment | None, until: Moment | None, by: object, state: object, **ids: object
    ) -> "JobFilter":
        owners = {name: check_id(name, value) for name, value in ids.items() if value is not None}
        first = 0 if since is None else moment("since", since)
        end = LAST_MOMENT if until is None else moment("until", until)
        if end < first:
            raise InvalidInput("until: must not be before `since`")
        time = choice("by", by, TIMES)
        wanted = None if state is None else choice("state", state, STATES)
        return cls(owners, wanted, first, end, "slot" if since is None and until is None else time)

    @property
    def has_range(self) -> bool:
        return (self.since, self.until) != (0, LAST_MOMENT)

    @property
    def states(self) -> Sequence[str]:
        states = _GROUPS.get(self.state, [self.state]) if self.state else tuple(State)
        return states if self.by == "slot" else [state for state in states if state in ENDED]

    @property
    def slots(self) -> tuple[int, int]:
        """Where the matches' slots lie, unless they were cancelled ahead of their time."""
        return self.since if self.by == "slot" else 0, self.until

    def among(self, history: History, records: Iterable[StoredJob]) -> list[StoredJob]:
        states = set(self.states)
        matches = [
            job
            for job in records
            if self.since <= job["slot" if self.by == "slot" else "since"] < self.until
            and self.owners.items() <= job.items()
            # A job that is stopping is listed as running too.
            and (job["state"] in states or ("stopping" in job and State.RUNNING in states))
        ]
        return still_open(history, matches) if self.state == "open" else matches


def find_page(
    history: History, wanted: JobFilter, offset: int, most: int, depth: int
) -> tuple[list[StoredJob], int, bool]:
    """Return a page of the matches, their number, and whether a search gave up after `depth` jobs."""
    owner = next(iter(wanted.owners.items()), None)
    if not (owner or wanted.has_range or wanted.state in _GROUPS):
        ids, total = history.ids_in(wanted.state, offset, most)
        return read_batches(history.read, ids), total, False
    slots = wanted.slots if wanted.has_range and "parent" not in wanted.owners else None
    is_indexed = wanted.by == "slot" and bool(slots or not wanted.has_range)
    if owner and len(wanted.owners) == 1 and not wanted.state and is_indexed:
        ids, total = history.ids_of(*owner, offset, most, slots)
        return read_batches(history.read, ids), total, False
    records, is_partial = _candidates(history, wanted, slots, depth)
    matches = sorted(wanted.among(history, records), key=lambda job: _place(wanted, job))
    return matches[offset : offset + most], len(matches), is_partial


def _candidates(
    history: History, wanted: JobFilter, slots: tuple[int, int] | None, depth: int
) -> tuple[list[StoredJob], bool]:
    """Read the shorter of two indexes: that of the states, or that of the parent, agent or routine."""
    last = wanted.until + _LATEST_REPORT if wanted.by == "end" else LAST_MOMENT
    near = wanted.states, wanted.since, wanted.until, last
    sizes, owner = history.count_near(*near), next(iter(wanted.owners.items()), None)
    ids, total = history.ids_of(*owner, 0, depth, slots) if owner else ([], 0)
    has_children = wanted.owners.keys() == {"routine"} and wanted.state is not None
    may_fan_out = has_children and wanted.owners["routine"].startswith((SYSTEM, FLOW))
    if not owner or sum(sizes) <= min(depth, max(total, MOST_FILTERED * may_fan_out)):
        records = read_batches(history.read, history.ids_near(*near, depth))
        if wanted.owners.keys() == {"routine"} and not has_children:
            records = [job for job in records if "parent" not in job]
        return records, max(sizes) > depth
    records = read_batches(history.read, ids)
    if wanted.by == "end" and State.CANCELLED in wanted.states and "parent" not in wanted.owners:
        cancelled = read_batches(history.read, history.ids_near([State.CANCELLED], *near[1:], depth))
        records += [job for job in cancelled if job["slot"] >= wanted.until]
    parents = [job["id"] for job in records if has_children and _may_hold(job, wanted.states)]
    room = depth
    for page in (page for id in parents for page in history.children(id)):
        if room <= 0:
            return records, True
        records += page
        room -= len(page)
    return records, total > depth


def _may_hold(fan_out: StoredJob, states: Sequence[str]) -> bool:
    ended = fan_out.get("children") or {}
    # A child that is stopping has been counted as cancelled.
    may_run = bool(fan_out.get("open")) or State.CANCELLED in ended
    return any(state in ended or (may_run and state in UNFINISHED) for state in states)


def _place(wanted: JobFilter, job: StoredJob) -> tuple[int, str, int]:
    if "parent" in wanted.owners:
        return 0, f"{job.get('agent', '')}\t{job['id']}", 0
    is_by_end = wanted.by == "end" or not (wanted.owners or wanted.has_range)
    agent = job.get("agent", "") if "parent" in job and "agent" not in wanted.owners else ""
    return -job["since" if is_by_end else "slot"], agent, -job["created"]


def walk(history: History, wanted: JobFilter, *, children: bool) -> Iterator[list[StoredJob]]:
    """Yield every match once, and hold only a page of them."""
    owners, slots = wanted.owners, wanted.slots if wanted.by == "slot" else None
    if "parent" in owners:
        ids = history.walk("parent", owners["parent"])
    elif "agent" in owners:
        ids = history.walk("agent", owners["agent"], slots)
    else:
        ids = history.walk("routine", owners.get("routine"), slots)
        # One may have outlived its parent.
        if children and owners.get("routine", SYSTEM).startswith((SYSTEM, FLOW)):
            ids = chain(ids, history.walk("parent", None))
    for page in map(history.read, batched(ids, _PAGE)):
        yield wanted.among(history, (job for job in page if children or "parent" not in job))
