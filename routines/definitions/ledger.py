"""A routine's slots that have come, each with who it still owes a run. It only reads."""

import math
from collections.abc import Callable, Iterator
from functools import cached_property, partial
from heapq import merge
from itertools import chain, groupby

from routines.definitions.accounts import Account, FanOutBooks, Gap, settle_plain
from routines.definitions.audience import Audience
from routines.definitions.catalog import Catalog
from routines.definitions.skips import Stretch, read_skips
from routines.errors import InvalidInput
from routines.model.entry import Entry
from routines.model.limits import KEEP_SKIPS, RESTORING_FOR
from routines.model.match import Match
from routines.model.missing import MissingReason, reason_of_skip
from routines.model.states import Trigger
from routines.model.stored_job import StoredJob
from routines.schedule.local import LocalRecurrence
from routines.schedule.recurrence import Recurrence
from routines.schedule.slots import catch_up
from routines.store import Store
from routines.store.deadlines import Waiver
from routines.store.history import History

_FIRST_PAGE, _LARGEST_PAGE = 50, 2000
_SPARE = 200  # Of the first debts, so many may turn out to be settled.
_Sign = tuple[int, StoredJob | Gap]  # Of a slot.


class Ledger:
    """Serves one question, about one agent or all. `records` may read on into the archive.

    A caller that has `enough` with some of a slot's debts may get only the first by agent, and no fewer.
    """

    def __init__(
        self,
        store: Store,
        catalog: Catalog,
        records: History,
        id: str,
        entry: Entry,
        agent: str | None = None,
        *,
        enough: int = 0,
    ) -> None:
        self.id = id
        self.entry = entry
        self.stopped_at = 0
        self._store = store
        self._records = records
        self._archive = None if records is store.history else store.archive
        self._agent = agent
        self._enough = 0 if agent else enough
        self.audience = Audience(store, catalog, id, entry, agent)
        self._books = FanOutBooks(store, records, self.audience, agent)

    def accounts(
        self, first: int, last: int, *, but: str | None = None, most: float = math.inf
    ) -> Iterator[Account]:
        """Yield the slots from `last` back to `first`, as they would stand without the job `but`.

        Once it has met `most` slots and jobs, it notes where it has `stopped_at`.
        """
        return (settle() for _, settle in self.slots(first, last, but=but, most=most))

    def slots(
        self, first: int, last: int, *, but: str | None = None, most: float = math.inf
    ) -> Iterator[tuple[int, Callable[[], Account]]]:
        """Like `accounts`, but each is worked out only when it is called for."""
        # The timer is read first, so that a slot that is claimed meanwhile is not overlooked.
        unclaimed = self._unclaimed(first, last)
        stretches = (_gaps(each, first, last) for each in self._stretches)
        signs = merge(
            self._jobs(first, last), unclaimed, *stretches, self._lost(first, last), key=lambda sign: -sign[0]
        )
        for slot, group in groupby(signs, key=lambda sign: sign[0]):
            if most <= 0:
                self.stopped_at = slot
                return
            found = [sign for _, sign in group]
            most -= len(found)
            gap = next((sign for sign in found if isinstance(sign, Gap)), None)
            jobs = [sign for sign in found if not isinstance(sign, Gap) and sign["id"] != but]
            if gap or any(map(_is_for_slot, jobs)):
                yield slot, partial(self._settled, slot, jobs, gap)

    def account(self, slot: int, *, but: str | None = None) -> Account | None:
        return next(self.accounts(slot, slot, but=but), None)

    def taken(self, slot: int, *, but: str) -> set[str]:
        """Return the agents that the slot's other jobs have served, or are serving."""
        jobs = {job["id"]: job for job in account_of(slot, self._records.between(self.id, slot, slot)).jobs}
        orphans, own = self._orphans(slot, list(jobs.values())), jobs.pop(but, None)
        while own and "retry_of" in own and self._store.history.read([own["retry_of"]]):
            own = jobs.pop(own["retry_of"], None)  # The scripts look through those that it retries.
        return self._books.taken([*jobs.values(), *orphans])

    def waiver_of(self, slot: int) -> Waiver | None:
        return next((each for each in self._waivers if each.first <= slot <= each.last), None)

    @cached_property
    def forgotten_until(self) -> int:
        """The last moment of which a job's record may be gone, or 0."""
        (gist,) = self._records.forgotten([self.id])
        lost = self._lost_until and (self._last_archived_generation or self._lost_until)
        return max(gist[0] if gist else 0, lost)

    @property
    def known_since(self) -> int:
        """The moment from which all its slots are on record, or 0."""
        since = self.forgotten_until and self.forgotten_until + 1
        # Only code, sources and boot hooks bring a routine back with the slots that it has missed.
        slot = self.audience.loss and self.entry.definition.recurrence.latest(
            self._unwatched_until, self.entry.anchor
        )
        if (
            slot
            and slot > self._lost_until
            and self.entry.definition.policy.bound(slot)
            and not self.account(slot)
        ):
            since = max(since, slot + 1)
        if len(skips := self._store.listing.skips(self.id)) >= KEEP_SKIPS:
            since = max(since, skips[-1]["first"])
        expired = self._store.link.now() - self._store.settings.keep_jobs_for
        return max(since, expired) if not skips and self.entry.generation < expired else since

    def slots_past_records(self, first: int, last: int) -> Iterator[int]:
        """Yield, newest first, the present recurrence's slots from before all were on record."""
        recurrence, last = self.entry.definition.recurrence, min(last, self.known_since - 1)
        return _slots_back(recurrence, self.entry.anchor, first, last) if first <= last else iter(())

    def _settled(self, slot: int, jobs: list[StoredJob], gap: Gap | None) -> Account:
        account = account_of(slot, jobs)
        account.most = self._enough and self._enough + _SPARE
        self._settle(account, gap)
        if account.through is not None and (len(account.debts) < self._enough or not account.is_whole):
            self._settle(account := account_of(slot, jobs), gap)
        return account

    def _settle(self, account: Account, gap: Gap | None) -> None:
        definition = self.entry.definition
        if waiver := self.waiver_of(account.slot):
            account.waiver = waiver
        if definition.fans_out:
            self._books.settle(account, gap, self._orphans(account.slot, account.jobs))
        else:
            settle_plain(account, gap, definition.agent)
            if self._agent and self._agent not in account.debts:
                account.debts.clear()
        if gap and gap.reason == "lost" and not account.jobs:
            account.is_whole = False
        for agent in self.audience.former(account.debts):
            del account.debts[agent]
            account.may_owe_absent = True

    def _jobs(self, first: int, last: int) -> Iterator[_Sign]:
        size = _FIRST_PAGE
        while first <= last and (jobs := self._records.between(self.id, first, last, size)):
            oldest, is_full = jobs[-1]["slot"], len(jobs) == size
            if is_full:  # The page may end within a slot.
                jobs = [job for job in jobs if job["slot"] > oldest]
                jobs += self._records.between(self.id, oldest, oldest)
            yield from ((job["slot"], job) for job in jobs)
            if not is_full:
                return
            last, size = oldest - 1, min(size * 4, _LARGEST_PAGE)

    def _unclaimed(self, first: int, last: int) -> Iterator[_Sign]:
        """Return the slots that have come while no beat ran."""
        (stored,), now = self._store.timers.read([self.id]), self._store.link.now()
        recurrence, policy = self.entry.definition[:2]
        if stored.slot is None or stored.slot > min(now, last) or recurrence.custom:
            return iter(())
        to_run = catch_up(recurrence, policy, self.entry.anchor, stored.slot, now)[0]
        slots = _slots_back(
            recurrence, self.entry.anchor, max(first, stored.slot), min(last, policy.end or now, now)
        )
        return ((slot, _gap("waiting" if slot in to_run else "missed", recurrence, slot)) for slot in slots)

    def _lost(self, first: int, last: int) -> Iterator[_Sign]:
        """Yield each slot of the time before a loss of data. It is lost unless the archive has its job."""
        if self._lost_until and (began := self._last_archived_generation):
            recurrence, policy = self.entry.definition[:2]
            last = min(last, self._unwatched_until, policy.end or last)
            for slot in _slots_back(recurrence, self.entry.anchor, max(first, began + 1), last):
                yield slot, _gap("lost" if slot <= self._lost_until else "missed", recurrence, slot)

    def _orphans(self, slot: int, jobs: list[StoredJob]) -> Iterator[StoredJob]:
        """Yield the children whose fan-out had not ended when Redis lost it."""
        if self._archive and slot <= self._lost_until:
            match = Match(self.id, self._agent, is_child=True, slots=(slot, slot + 1))
            known = {job["id"] for job in jobs}
            children = chain.from_iterable(self._archive.pages(match))
            yield from (child for child in children if child["parent"] not in known)

    @property
    def _lost_until(self) -> int:
        return self.audience.lost_until

    @property
    def _unwatched_until(self) -> int:
        """A routine that the application registers again has no timer until then."""
        loss = self.audience.loss
        is_restored = loss and self.entry.generation < loss.found_at + RESTORING_FOR
        return max(self._lost_until, self.entry.generation) if is_restored else self._lost_until

    @cached_property
    def _last_archived_generation(self) -> int:
        """When the lost store got this routine, if the archive shows that it had the present slots. Or 0."""
        jobs = self._records.between(self.id, 0, self._lost_until, _FIRST_PAGE) if self._archive else []
        timed = [job for job in jobs if "trigger" not in job and 0 < job.get("gen", 0) <= self._lost_until]
        recurrence, anchor = self.entry.definition.recurrence, self.entry.anchor
        if self._archive and not timed:  # None of its fan-outs had ended, but some children may have.
            children = self._archive.pages(Match(self.id, is_child=True, slots=(0, self._lost_until + 1)), 1)
            timed = [
                {**child, "gen": child["slot"] - 1} for child in next(children, []) if "trigger" not in child
            ]
        alike = [job["slot"] for job in timed if job["gen"] == timed[0]["gen"]]
        return timed[0]["gen"] if alike and all(recurrence.latest(s, anchor) == s for s in alike) else 0

    @cached_property
    def _stretches(self) -> list[Stretch]:
        return read_skips(self._store, self.id)

    @cached_property
    def _waivers(self) -> list[Waiver]:
        return self._store.deadlines.waivers(self.id) + (
            self._archive.waivers(self.id) if self._archive else []
        )


def check_agent_of(id: str, entry: Entry, agent: str | None) -> None:
    if agent and not entry.definition.fans_out and agent != entry.definition.agent:
        raise InvalidInput(f"agent: {id!r} is neither a per-agent system schedule nor owned by {agent!r}")


def account_of(slot: int, jobs: list[StoredJob]) -> Account:
    """Return one with no debts yet. A job on demand may have a slot's time, but does not do its work."""
    account, others = Account(slot, [], max((job["created"] for job in jobs), default=0)), set()
    # Jobs of one millisecond are told apart by which has taken the other's place.
    for job in sorted(jobs, key=lambda job: (job["created"], "trigger" in job, "retried_as" not in job)):
        earlier = job.get("retry_of") or job.get("rerun_of")
        if earlier in others or not (earlier or _is_for_slot(job)):
            others.add(job["id"])
        else:
            account.jobs.append(job)
    return account


def _is_for_slot(job: StoredJob) -> bool:
    return job.get("trigger") in (None, Trigger.BACKFILL)


def _gap(reason: MissingReason, grid: Recurrence | None, slot: int) -> Gap:
    return Gap(reason, grid.zones_at(slot) if isinstance(grid, LocalRecurrence) else None)


def _gaps(stretch: Stretch, first: int, last: int) -> Iterator[_Sign]:
    if reason := reason_of_skip(stretch.reason):
        yield from ((slot, _gap(reason, stretch.grid, slot)) for slot in stretch.slots_back(first, last))


def _slots_back(recurrence: Recurrence, anchor: int, first: int, last: int) -> Iterator[int]:
    while (slot := recurrence.latest(last, anchor)) is not None and slot >= first:
        yield slot
        last = slot - 1
