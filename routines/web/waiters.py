"""Whose jobs have the workers' time, and whose wait in the store and for what."""

from collections import Counter, defaultdict
from dataclasses import dataclass
from datetime import datetime

from routines import Routines
from routines.api.job_ranges import JobFilter, find_page
from routines.diagnostics.job_stories import story_of_job
from routines.diagnostics.survey import Survey
from routines.model.names import AGENT_LIMIT
from routines.model.records import Page
from routines.model.states import State
from routines.model.stored_job import StoredJob
from routines.schedule.values import to_datetime
from routines.store.wait_lists import Waiting, owner_name

MOST_READ = 500  # Jobs.
_RECENT = 300_000
_WORKED = (State.SUCCEEDED, State.FAILED)


@dataclass
class Share:
    """An agent's part of the workers, or with no agent a routine's."""

    agent: str
    routine: str
    time: float = 0  # Its fraction of the time that the latest jobs took.
    running: int = 0
    for_workers: int = 0
    for_limits: int = 0

    def add(self, waiting: Waiting) -> None:
        if waiting.limit is None:
            self.for_workers += waiting.jobs
        else:
            self.for_limits += waiting.jobs


@dataclass(frozen=True)
class Line:
    """One agent's jobs of a routine that wait in the same state."""

    routine: str
    state: str
    jobs: int
    oldest: str
    slot: datetime
    why: str


def waiters_of(waiting: list[Waiting]) -> dict[str, Counter[tuple[str, str]]]:
    """Count each limit's jobs by their agent and their fan-out's routine. One of those is empty, or both."""
    by_limit: dict[str, Counter[tuple[str, str]]] = defaultdict(Counter)
    for wait, limit, jobs, is_rest in waiting:
        if limit is not None and not is_rest:
            by_limit[limit or AGENT_LIMIT][wait.agent, wait.routine] += jobs
    return by_limit


def owner_of(job: StoredJob) -> tuple[str, str]:
    """Return the agent or else the routine. A fan-out takes its turns as one, whoever each child is for."""
    agent = "" if "parent" in job and "item" not in job else job.get("agent", "")
    return (agent, "") if agent else ("", job["routine"])


def shares_of(rt: Routines, waiting: list[Waiting], most: int) -> Page[Share]:
    """Return the heaviest first, by its part of the time and of the waiting jobs together."""
    history, now = rt.store.history, rt.store.link.now()
    shares: dict[tuple[str, str], Share] = {}

    def share(agent: str, routine: str) -> Share:
        owner = (agent, "") if agent else ("", routine)
        return shares.setdefault(owner, Share(*owner))

    ids = history.ids_in(State.RUNNING, 0, MOST_READ)[0]
    ids += history.ids_near(_WORKED, now - _RECENT, now + 1, now, MOST_READ)
    jobs = [job for job in history.read(list(set(ids))) if "started" in job]
    # A parent's length is mostly its children's.
    jobs = [job for job in jobs if "children" not in job or job["state"] not in _WORKED]
    lengths = [_length_of_latest_attempt(job, now) for job in jobs]
    total = sum(lengths)
    for job, length in zip(jobs, lengths, strict=True):
        own = share(*owner_of(job))
        own.time += length / total
        own.running += job["state"] not in _WORKED
    for each in waiting:
        if not each.is_rest:
            share(each.wait.agent, each.wait.routine).add(each)
    waiters = sum(each.jobs for each in waiting) or 1
    heaviest = sorted(
        shares.values(), key=lambda s: (-s.time - (s.for_workers + s.for_limits) / waiters, s.agent)
    )[:most]
    if is_partial := any(each.is_rest for each in waiting):  # Some of the rest may be theirs.
        for own in heaviest:
            own.for_workers = own.for_limits = 0
        for each in rt.store.wait_lists.count_for([owner_name(own.agent, own.routine) for own in heaviest]):
            share(each.wait.agent, each.wait.routine).add(each)
    return Page(heaviest, len(shares), 0, most, is_partial)


def _length_of_latest_attempt(job: StoredJob, now: int) -> int:
    """A job holds no worker between its attempts, so its first start is no measure."""
    end = job["since"] if job["state"] in _WORKED else now
    return max(end - job.get("last_started", job["started"]), 1)


def lines_of(rt: Routines, agent: str, most: int) -> Page[Line]:
    """Return what an agent's jobs wait for, the longest wait first. Those for later are left out."""
    until = to_datetime(rt.store.link.now() + 1)
    wanted = JobFilter.read(None, until, "slot", "unfinished", agent=agent)
    jobs, _, is_partial = find_page(rt.store.history, wanted, 0, MOST_READ, MOST_READ)
    groups: dict[tuple[str, str], list[StoredJob]] = defaultdict(list)
    for job in reversed(jobs):
        if job["state"] not in (State.RUNNING, State.FANNED) and "stopping" not in job:
            groups[job["routine"], job["state"]].append(job)
    if not groups:
        return Page([], 0, 0, most, is_partial)
    survey = Survey(rt.store, rt.catalog, needs_room=False)
    lines = [
        Line(
            routine,
            state,
            len(group),
            group[0]["id"],
            to_datetime(group[0]["slot"]),
            story_of_job(survey, group[0]).summary,
        )
        for (routine, state), group in list(groups.items())[:most]
    ]
    return Page(lines, len(groups), 0, most, is_partial)
