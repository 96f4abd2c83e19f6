"""Who one slot still owes a run, worked out from its jobs in the order in which they were made."""

import math
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import chain
from typing import NamedTuple

from routines.definitions.audience import Audience
from routines.model.batches import batched
from routines.model.missing import (
    MissingReason,
    children_made,
    is_served,
    is_under_way,
    reason_of_job,
    reason_of_skip,
    takes_over,
)
from routines.model.states import Kind, State
from routines.model.stored_job import StoredJob
from routines.store import Store
from routines.store.deadlines import Waiver
from routines.store.history import History

NOBODY = ""  # Stands for the agent of a routine that has none, and for agents that cannot be named.
MANY = 1000  # Agents. A slot that owes no more is never cut short.
ALL = "all"  # What a fan-out `makes_up`, unless that is one reason.


class Debt(NamedTuple):
    reason: MissingReason
    job: str | None = None
    is_under_way: bool = False

    @classmethod
    def of(cls, job: StoredJob) -> "Debt | None":
        reason = reason_of_job(job)
        return cls(reason, job["id"], is_under_way(job)) if reason else None


class Gap(NamedTuple):
    """Why a slot has no job from its timer."""

    reason: MissingReason
    zones: Sequence[str] | None = None  # Those of a local schedule.


@dataclass
class Account:
    slot: int
    jobs: list[StoredJob]  # Oldest first, and with no children.
    last_made: int = 0  # When the newest job of that time was.
    debts: dict[str, Debt] = field(default_factory=dict)
    is_whole: bool = True  # The records suffice to tell who has been served.
    waiver: Waiver | None = None
    records_read: int = 0
    may_owe_absent: bool = False  # An agent that comes back may turn out to be owed it.
    then: Debt | None = None  # Set until its schedule's `then` function has succeeded.
    most: int = 0  # If set, and it owes many agents, about so many are looked at: the first by id.
    through: str | None = None  # The last agent that was then looked at. Later ones may be owed too.

    def stop_at(self, agent: str | None) -> None:
        if agent is not None and (self.through is None or agent < self.through):
            self.through = agent

    def stop_among(self, agents: Collection[str]) -> None:
        if self.most and len(agents) > max(self.most, MANY):
            self.stop_at(sorted(agents)[self.most])

    def reaches(self, agent: str) -> bool:
        return self.through is None or agent <= self.through

    @property
    def is_undone(self) -> bool:
        return bool(self.debts or self.then)


def is_original(job: StoredJob) -> bool:
    """Whether a fan-out is for all the agents of its slot, rather than taking the place of another."""
    return job["kind"] == Kind.SYSTEM and job.keys().isdisjoint(("retry_of", "rerun_of", "makes_up"))


def has_listed(fan_out: StoredJob) -> bool:
    return "children" in fan_out


def settle_plain(account: Account, gap: Gap | None, owner: str) -> None:
    """For a routine that has one job for each slot."""
    if not account.jobs:
        account.debts = {owner: Debt(gap.reason)} if gap else {}
    elif not any(map(is_served, account.jobs)) and (debt := Debt.of(latest := account.jobs[-1])):
        account.debts = {latest.get("agent", NOBODY): debt}


class FanOutBooks:
    """Settles the slots of a per-agent schedule, for one agent or for all."""

    def __init__(self, store: Store, records: History, audience: Audience, agent: str | None) -> None:
        self._store = store
        self._records = records
        self._audience = audience
        self._agent = agent
        self._rolls: dict[str, set[str] | None] = {}

    def settle(self, account: Account, gap: Gap | None, orphans: Iterable[StoredJob] = ()) -> None:
        """`orphans` are children whose fan-out's record was lost."""
        jobs, originals = account.jobs, list(filter(is_original, account.jobs))
        if not (gap or self._agent) and originals == jobs[:1]:
            while len(jobs) > 1 and takes_over(jobs[1], jobs[0]):
                jobs = jobs[1:]
            originals, jobs = jobs[:1], jobs[1:]
        if gap:
            zones = [zone for zone in gap.zones or () if not any(_covers(job, zone) for job in originals)]
            if zones or not originals:
                self._owe_everyone(account, zones, Debt(gap.reason))
        for position, job in enumerate(originals):
            if has_listed(job):
                self._apply_children(account, job, opens=True)
            elif (debt := Debt.of(job)) and not _is_replaced(job, originals[position + 1 :]):
                self._owe_everyone(account, job.get("zones"), debt)
        for job in chain(orphans, jobs):
            if not account.debts:
                break
            if job["kind"] == Kind.AGENT:
                _update(account, job["agent"], Debt.of(job))
            elif has_listed(job) and not is_original(job):
                self._apply_children(account, job, opens=False)
            elif is_under_way(job) and not is_original(job):
                _await_listing(account, job)
        if account.through is not None:
            account.debts = {agent: debt for agent, debt in account.debts.items() if account.reaches(agent)}
        account.then = _debt_of_then(account.jobs)
        is_unlisted = (gap or originals) and not any(map(has_listed, account.jobs))
        if is_unlisted and self._audience.has_then and not (account.debts or self._agent):
            account.then = _debt_of_unlisted_then(account.jobs)
        if not account.is_whole and not account.debts and account.jobs and not self._agent:
            account.debts = (
                {} if is_served(last := account.jobs[-1]) else {NOBODY: Debt("unknown", last["id"])}
            )

    def taken(self, jobs: Iterable[StoredJob]) -> set[str]:
        """Return the agents that these jobs have served, or are serving."""
        agents = set()
        for job in jobs:
            if job["kind"] == Kind.AGENT and (is_served(job) or is_under_way(job)):
                agents.add(job["agent"])
            elif has_listed(job):
                whole = Account(job["slot"], [])
                found = chain(self._unmade(whole, job), self._children(whole, job, names_all=True)[0])
                agents.update(agent for agent, debt in found if not debt or debt.is_under_way)
        return agents

    def _owe_everyone(self, account: Account, zones: Sequence[str] | None, debt: Debt) -> None:
        if account.most and not self._agent:
            account.stop_among(self._audience.first(max(account.most, MANY) + 1))
        agents, account.may_owe_absent = self._audience.at(account.slot, zones, through=account.through), True
        account.debts.update(dict.fromkeys([self._agent or NOBODY] if agents is None else agents, debt))
        account.is_whole &= self._audience.is_known_at(account.slot)

    def _apply_children(self, account: Account, fan_out: StoredJob, *, opens: bool) -> None:
        """Only a fan-out that `opens` debts adds any. A later one can but change or settle them."""
        if opens and _has_served_all(fan_out):
            return
        childless = opens and ("overlapped" in fan_out or "retired" in fan_out)
        if childless and account.most and fan_out.get("overlapped", 0) > MANY:
            account.stop_among(self._roll(fan_out.get("rolls", {}).get("listed", "")) or ())
        found = dict(self._unmade(account, fan_out))  # First, as an agent leaves its list to become a child.
        children, on_record = self._children(account, fan_out, names_all=childless or not opens)
        found.update(children)
        account.records_read += len(found) if self._agent or account.through else on_record
        if on_record < children_made(fan_out):
            self._apply_remains(account, fan_out, found, opens=opens)
        elif childless:
            found = self._childless(account, fan_out, found) | found
        if opens:
            account.debts.update((agent, debt) for agent, debt in found.items() if debt)
        else:
            account.debts.pop(NOBODY, None)
            for agent, debt in found.items():
                _update(account, agent, debt)

    def _apply_remains(
        self, account: Account, fan_out: StoredJob, found: dict[str, Debt | None], *, opens: bool
    ) -> None:
        """Retention has deleted some of its children, so an agent with none may have been served."""
        has_succeeded = fan_out["state"] == State.SUCCEEDED
        if opens:
            account.is_whole &= has_succeeded or self._agent in found
        elif has_succeeded:
            ids = list({debt.job for debt in account.debts.values() if debt.job})
            followed = {job["id"] for job in self._records.read(ids) if "retried_as" in job}
            account.debts = {
                agent: debt
                for agent, debt in account.debts.items()
                if debt.job not in followed and (debt.is_under_way or not _is_for(fan_out, debt))
            }
        else:
            account.debts = {agent: debt for agent, debt in account.debts.items() if agent in found}
            account.is_whole = False

    def _childless(
        self, account: Account, fan_out: StoredJob, found: dict[str, Debt | None]
    ) -> dict[str, Debt]:
        """Return at least those that were skipped with no record. Any that has a child is not among them."""
        debts: dict[str, Debt] = {}
        kinds: tuple[tuple[str, MissingReason], ...] = (("listed", "overlapped"), ("retired", "retired"))
        for kind, reason in kinds:
            if reason in fan_out:
                if (roll := self._roll(fan_out.get("rolls", {}).get(kind, ""))) is None:
                    return self._childless_by_count(account, fan_out, found)
                agents = self._audience.there_at(fan_out["since"], filter(account.reaches, roll))
                debts.update(dict.fromkeys(agents, Debt(reason)))
        return debts

    def _childless_by_count(
        self, account: Account, fan_out: StoredJob, found: dict[str, Debt | None]
    ) -> dict[str, Debt]:
        """With no roll, the present agents will do if just as many have no child as were left out."""
        agents = [a for a in self._audience.at(account.slot, fan_out.get("zones")) or () if a not in found]
        is_all = not self._agent and account.through is None and self._audience.is_known_at(account.slot)
        if is_all and len(agents) == fan_out.get("overlapped", 0) + fan_out.get("retired", 0):
            return dict.fromkeys(agents, Debt("overlapped" if "overlapped" in fan_out else "retired"))
        account.is_whole &= self._agent in found
        return {}

    def _roll(self, name: str) -> set[str] | None:
        if name not in self._rolls:
            roll = self._store.rolls.read(name)
            self._rolls[name] = None if roll is None else {a for a in roll if self._agent in (None, a)}
        return self._rolls[name]

    def _unmade(self, account: Account, fan_out: StoredJob) -> Iterator[tuple[str, Debt | None]]:
        if "unmade" not in fan_out:
            return
        most = account.most if fan_out["unmade"] > MANY else None
        lines = list(self._store.fan_outs.lines_left(fan_out["id"], agent=self._agent, most=most))
        if most and len(lines) == most:
            account.stop_at(lines[-1][0])
        waiting = Debt("cancelled" if fan_out["state"] == State.CANCELLED else "waiting", None, True)
        for agent, _, skip in lines:
            reason = reason_of_skip(skip)
            yield agent, Debt(reason, None, True) if reason else None if skip else waiting

    def _children(
        self, account: Account, fan_out: StoredJob, *, names_all: bool
    ) -> tuple[list[tuple[str, Debt | None]], int]:
        """Return agents with what their child owes, and how many children are on record in all."""
        id, agent, outcomes, made = fan_out["id"], self._agent, self._store.outcomes, children_made(fan_out)
        if not (names_all or agent):
            few = outcomes.few_without_success(fan_out, MANY if account.most else math.inf)
            if few is not None:
                return [(job["agent"], Debt.of(job)) for job in few], made
        on_record, plain, others, through = outcomes.of_children(
            id,
            agent=agent,
            names_all=names_all or bool(agent) or "unmade" in fan_out,
            through=account.through,
            most=account.most if made - fan_out["children"].get(State.SUCCEEDED, 0) > MANY else 0,
        )
        account.stop_at(through)
        jobs: Iterable[StoredJob] = chain.from_iterable(map(self._store.history.read, batched(others, 2000)))
        if on_record < made and self._records is not self._store.history:
            if agent:
                jobs = self._records.jobs_at(fan_out["routine"], agent, [fan_out["slot"]])
                jobs = [job for job in jobs if job.get("parent") == id]
                on_record = made if jobs else self._records.ids_of("parent", id, 0, 1)[1]
            else:
                jobs = list(chain.from_iterable(self._records.children(id)))
                on_record = len(jobs)
            plain = []
        found = [(name, Debt("failed", job) if state == State.FAILED else None) for name, job, state in plain]
        return found + [(job["agent"], Debt.of(job)) for job in jobs], on_record


def _debt_of_then(jobs: Sequence[StoredJob]) -> Debt | None:
    """Each fan-out that lists agents runs the function, so a later one's success does for an earlier."""
    done: list[StoredJob] = []
    for job in filter(has_listed, reversed(jobs)):
        if "owes_then" not in job:
            done.append(job)
        elif not _is_replaced(job, done) and (debt := Debt.of(job)):
            return debt
    return None


def _debt_of_unlisted_then(jobs: Sequence[StoredJob]) -> Debt | None:
    """A slot's agents may all be served one by one, which leaves the function to a backfill."""
    if not any(job["kind"] == Kind.AGENT and is_served(job) for job in jobs):
        return None
    coming = (Debt.of(job) for job in jobs if job["kind"] == Kind.SYSTEM and is_under_way(job))
    return next(coming, Debt("missed"))


def _update(account: Account, agent: str, debt: Debt | None) -> None:
    if not debt:
        account.debts.pop(agent, None)
    elif agent in account.debts:
        account.debts[agent] = debt


def _await_listing(account: Account, fan_out: StoredJob) -> None:
    waiting = Debt("waiting", fan_out["id"], True)
    for agent, debt in account.debts.items():
        is_retried = "makes_up" not in fan_out and debt.reason in ("failed", "lost", "cancelled")
        if not debt.is_under_way and (is_retried or _is_for(fan_out, debt)):
            account.debts[agent] = waiting


def _is_for(fan_out: StoredJob, debt: Debt) -> bool:
    return "rerun_of" in fan_out or fan_out.get("makes_up") in (ALL, debt.reason)


def _covers(fan_out: StoredJob, zone: str) -> bool:
    return zone in fan_out.get("zones", [zone])


def _is_replaced(fan_out: StoredJob, later: Sequence[StoredJob]) -> bool:
    return any(all(_covers(job, zone) for zone in fan_out.get("zones", ())) for job in later)


def _has_served_all(fan_out: StoredJob) -> bool:
    """Format 1 did not count the children that were skipped for a pause."""
    is_counted = "left_out" in fan_out or State.SKIPPED not in fan_out["children"]
    has_debts = any(map(fan_out.get, ("left_out", "switched_off", "overlapped", "retired")))
    return fan_out["state"] in (State.SUCCEEDED, State.SKIPPED) and is_counted and not has_debts
