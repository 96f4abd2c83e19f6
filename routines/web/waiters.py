"""Whose jobs have the workers' time, and whose wait in the store and for what."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime

from routines import Routines
from routines.api.job_ranges import JobFilter, find_page
from routines.definitions.accounts import Account, has_listed
from routines.diagnostics.job_stories import story_of_job
from routines.diagnostics.survey import Survey
from routines.model.names import AGENT_LIMIT, SYSTEM
from routines.model.records import Page
from routines.model.routes import Wait
from routines.model.states import UNFINISHED, State
from routines.model.stored_job import StoredJob
from routines.schedule.values import LAST_MOMENT, to_datetime
from routines.store.enqueued import is_enqueued
from routines.store.wait_lists import Waiting, owner_name

MOST_READ = 500  # Jobs.
_RECENT = 300_000
_WORKED = (State.SUCCEEDED, State.FAILED)
_READY = (State.QUEUED, State.UNSENT)
_FAN_OUTS = 30  # Of each schedule.


@dataclass
class Share:
    """An agent's part of the workers, or with no agent a routine's."""

    agent: str
    routine: str
    time: float = 0  # Its fraction of the time that the latest jobs took.
    running: float = 0
    ready: float = 0  # Queued or unsent.
    for_workers: int = 0
    for_limits: int = 0
    unlisted: int = 0  # Fan-outs among those that wait. Each stands for all its agents.

    def add(self, waiting: Waiting) -> None:
        if waiting.limit is None:
            self.for_workers += waiting.jobs
        else:
            self.for_limits += waiting.jobs


@dataclass(frozen=True)
class Shares(Page[Share]):
    is_sample: bool = False


@dataclass(frozen=True)
class Line:
    """One agent's jobs that wait for the same limit or for their turn, or else those of a routine."""

    routine: str  # That of the first, as are the next three.
    first: str | None
    slot: datetime
    summary: str
    jobs: int
    state: str  # Or "turn" or "limit", or "slot" for those that have no job of the agent's yet.
    limit: str | None = None


@dataclass(frozen=True)
class Lines(Page[Line]):
    """If it `is_partial`, the counts by state may be too low. At least `unseen` older jobs have not ended."""

    unseen: int = 0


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


def shares_of(rt: Routines, waiting: list[Waiting], most: int) -> Shares:
    """Return the heaviest first, by its part of the time and of the waiting jobs together."""
    history, now = rt.store.history, rt.store.link.now()
    shares: dict[tuple[str, str], Share] = {}

    def share(agent: str, routine: str) -> Share:
        owner = (agent, "") if agent else ("", routine)
        return shares.setdefault(owner, Share(*owner))

    samples = [history.ids_in(state, 0, MOST_READ) for state in (State.RUNNING, *_READY)]
    for state in _WORKED:
        samples += history.sample_ended(state, now - _RECENT, now, MOST_READ)
    weights = {id: total / len(ids) for ids, total in samples for id in ids}
    for job in history.read(list(weights)):
        weight, has_worked = weights[job["id"]], job["state"] in _WORKED
        if job["state"] in _READY:
            share(*owner_of(job)).ready += weight
        elif "started" in job and not (has_worked and "children" in job):  # Its length is mostly theirs.
            own = share(*owner_of(job))
            own.time += weight * _length_of_latest_attempt(job, now)
            own.running += 0 if has_worked else weight
    for routine in _unlisted(rt):
        share("", routine).unlisted += 1
    time = sum(own.time for own in shares.values()) or 1
    for own in shares.values():
        own.time /= time
    for each in waiting:
        if not each.is_rest:
            share(each.wait.agent, each.wait.routine).add(each)
    waiters = sum(each.jobs for each in waiting) + sum(own.ready for own in shares.values()) or 1
    heaviest = sorted(
        shares.values(),
        key=lambda s: (
            -s.time - (s.ready + s.for_workers + s.for_limits) / waiters - bool(s.unlisted),
            s.agent,
        ),
    )[:most]
    if is_partial := any(each.is_rest for each in waiting):  # Some of the rest may be theirs.
        for own in heaviest:
            own.for_workers = own.for_limits = 0
        for each in rt.store.wait_lists.count_for([owner_name(own.agent, own.routine) for own in heaviest]):
            share(each.wait.agent, each.wait.routine).add(each)
    is_sample = any(total > len(ids) for ids, total in samples)
    return Shares(heaviest, len(shares), 0, most, is_partial, is_sample)


def _unlisted(rt: Routines) -> Iterator[str]:
    """Yield the routine of each fan-out that waits for a worker to list its agents."""
    entries = rt.store.timers.entries(rt.store.timers.code_ids(SYSTEM))
    schedules = [id for id, entry in entries.items() if entry.definition.fans_out]
    for jobs in rt.store.history.recent(schedules, _FAN_OUTS):
        for job in jobs:
            waits = job["state"] in _READY or Wait.read(job.get("waits_for", "")).gate == "turn"
            if waits and "agent" not in job and not has_listed(job):
                yield job["routine"]


def _length_of_latest_attempt(job: StoredJob, now: int) -> int:
    """A job holds no worker between its attempts, so its first start is no measure."""
    end = job["since"] if job["state"] in _WORKED else now
    return max(end - job.get("last_started", job["started"]), 1)


def lines_of(rt: Routines, agent: str, owing: Mapping[str, Sequence[Account]], most: int) -> Lines:
    """Return what an agent's jobs wait for, the longest wait first. Those for later are left out.

    Its wait lists are counted whole. Other jobs are found among its latest, and in the slots `owing` it.
    """
    store, survey = rt.store, Survey(rt.store, rt.catalog, needs_room=False)
    wanted = JobFilter.read(None, to_datetime(survey.now + 1), "slot", "unfinished", agent=agent)
    latest, _, is_partial = find_page(store.history, wanted, 0, MOST_READ, MOST_READ)
    debts = [(id, each, each.debts[agent]) for id, accounts in owing.items() for each in accounts]
    owed = store.history.read([debt.job for *_, debt in debts if debt.job and debt.is_under_way])
    own = {job["id"]: job for job in (*latest, *owed) if job.get("agent") == agent}
    jobs = [job for job in reversed(own.values()) if job["state"] in UNFINISHED and not _is_listed(job)]
    groups: dict[tuple[str, str], list[StoredJob]] = defaultdict(list)
    for job in sorted(jobs, key=lambda job: job["slot"]):
        if job["state"] not in (State.RUNNING, State.FANNED):
            groups[job["routine"], job["state"]].append(job)
    lines = list(_listed_lines(survey, agent))
    unseen = store.enqueued.of_agent(agent) - sum(line.jobs for line in lines) - sum(map(is_enqueued, jobs))
    unseen -= store.history.ids_of("agent", agent, 0, 1, (survey.now + 1, LAST_MOMENT))[1]
    lines += [_line(survey, group[0], len(group), state) for (_, state), group in list(groups.items())[:most]]
    slots: dict[str, list[Account]] = defaultdict(list)
    for routine, account, debt in debts:
        if debt.reason == "waiting" and debt.job not in own:
            slots[routine].append(account)
    lines += [_slot_line(survey, routine, accounts) for routine, accounts in slots.items()]
    total = len(lines) + max(len(groups) - most, 0)
    lines.sort(key=lambda line: line.slot)
    return Lines(lines[:most], total, 0, most, is_partial, max(unseen, 0) if is_partial else 0)


def _is_listed(job: StoredJob) -> bool:
    wait = Wait.read(job.get("waits_for", ""))
    return wait.gate in ("turn", "limits") and bool(wait.agent)


def _line(survey: Survey, first: StoredJob, jobs: int, state: str, limit: str | None = None) -> Line:
    summary = story_of_job(survey, first).summary
    return Line(first["routine"], first["id"], to_datetime(first["slot"]), summary, jobs, state, limit)


def _listed_lines(survey: Survey, agent: str) -> Iterator[Line]:
    lists, owner, counts = survey.store.wait_lists, owner_name(agent, ""), Counter[str | None]()
    for each in lists.count_for([owner]):
        counts[each.limit] += each.jobs
    for limit, jobs in counts.items():
        spans, _ = (
            lists.for_workers(owner) if limit is None else lists.for_limits(owner, limit, is_shared=False)
        )
        if heads := survey.store.history.read([id for span in spans for id in lists.ids(span, 0, 1)]):
            first = min(heads, key=lambda job: job["slot"])
            if limit is None:
                yield _line(survey, first, jobs, "turn")
            else:
                yield _line(survey, first, jobs, "limit", limit or AGENT_LIMIT)


def _slot_line(survey: Survey, routine: str, accounts: Sequence[Account]) -> Line:
    """The agent has no job yet, so tell of the fan-out, or of the child that it waits behind."""
    oldest = accounts[-1]
    fan_out = next((job for job in oldest.jobs if job["state"] in UNFINISHED and "agent" not in job), None)
    if not fan_out:
        summary = "It is due, and no beat has started it yet."
    elif not has_listed(fan_out):
        summary = f"The slot's agents have yet to be listed. {story_of_job(survey, fan_out).summary}"
    else:
        heads = [each.head for each in survey.store.fan_outs.lists(fan_out["id"]) if each.head]
        summary = "Its job is made when its turn comes."
        for head in survey.store.history.read(heads[:1]):
            summary += f" It is behind another agent's job. {story_of_job(survey, head).summary}"
    first = fan_out["id"] if fan_out else None
    return Line(routine, first, to_datetime(oldest.slot), summary, len(accounts), "slot")
