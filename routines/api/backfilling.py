"""Running the past slots of a routine that have not run, for those that they have not run for."""

from itertools import islice, takewhile
from typing import Any

from routines.api.job_marks import awaits_children
from routines.api.launching import send
from routines.definitions.accounts import ALL, NOBODY, Account, has_listed
from routines.definitions.catalog import Catalog
from routines.definitions.ledger import Ledger, account_of
from routines.definitions.making_up import make_up
from routines.errors import Conflict, InvalidInput
from routines.model.batches import batched
from routines.model.entry import Entry
from routines.model.missing import is_under_way
from routines.model.records import Backfill
from routines.model.states import Kind, State
from routines.model.stored_job import StoredJob
from routines.model.words import clock, counted
from routines.publish.sender import Sender
from routines.schedule.local import LocalRecurrence
from routines.schedule.slots import slots_from
from routines.schedule.values import LAST_MOMENT, Moment, moment, to_datetime
from routines.store import Store

LARGEST_BACKFILL = 10_000
_MOST_TRIES = 5
_NEVER_RAN = (State.REFUSED, State.REJECTED, State.SKIPPED, State.EXPIRED)
_Job = dict[str, Any]  # What `make_up` is to make.


class Backfiller:
    """Serves one request."""

    def __init__(
        self,
        store: Store,
        catalog: Catalog,
        sender: Sender,
        id: str,
        entry: Entry,
        agent: str | None,
        *,
        force: bool,
    ) -> None:
        self._store = store
        self._catalog = catalog
        self._sender = sender
        self._entry = entry
        self._agent = agent if entry.definition.fans_out else None
        self._force = force
        self._ledger = Ledger(store, catalog, store.records, id, entry, self._agent)
        self._is_sendable = True
        # Up to here, the recurrence may have had other slots. A local one changes with its agents' zones.
        self._unsure_until = LAST_MOMENT if entry.definition.recurrence.is_local else entry.generation

    def run(self, start: Moment, end: Moment | None, *, dry_run: bool) -> Backfill:
        store, ledger, result = self._store, self._ledger, Backfill([], [], [], [])
        slots = self._slots(*_past_range(store, ledger.id, self._entry, start, end))
        # The accounts of many fan-outs could fill the memory, so each is read in its turn.
        is_light = slots and not self._entry.definition.fans_out
        known = {each.slot: each for each in ledger.accounts(slots[0], slots[-1])} if is_light else {}
        for slot in slots:
            self._serve(known.get(slot, Account(slot, [])) if is_light else self._read(slot), result, dry_run)
        if result.jobs:
            whose = f" for {self._agent}" if self._agent else ""
            store.history.note_change("backfill", ledger.id, counted(len(result.slots), "slot") + whose)
        return result

    def _slots(self, first: int, last: int) -> list[int]:
        """Return those of the present recurrence, and those that it lacks but that are still owed."""
        recurrence, policy = self._entry.definition[:2]
        coming = slots_from(recurrence, policy, self._entry.anchor, first)
        slots = set(islice(takewhile(lambda slot: slot <= last, coming), LARGEST_BACKFILL + 1))
        if first <= self._unsure_until and len(slots) <= LARGEST_BACKFILL:
            accounts = self._ledger.accounts(first, min(last, self._unsure_until))
            owes = {each.slot: bool(each.debts) for each in islice(accounts, LARGEST_BACKFILL + 1)}
            if len(owes) > LARGEST_BACKFILL:
                raise _too_many()
            slots.update(slot for slot, is_owed in owes.items() if is_owed)
        if len(slots) > LARGEST_BACKFILL:
            raise _too_many()
        return sorted(slots)

    def _read(self, slot: int) -> Account:
        ledger = self._ledger
        return ledger.account(slot) or account_of(slot, self._store.records.between(ledger.id, slot, slot))

    def _serve(self, account: Account, result: Backfill, dry_run: bool) -> None:
        for _ in range(_MOST_TRIES):
            wanted, outcome = self._plan(account, result)
            if not wanted or dry_run or self._start(account, wanted, result):
                outcome.append(to_datetime(account.slot))
                return
            account = self._read(account.slot)  # Another job has come, and may do all that it needs.
        raise Conflict(f"id: the slot of {clock(account.slot)} keeps getting other jobs; backfill it again")

    def _plan(self, account: Account, result: Backfill) -> tuple[_Job | None, list[Any]]:
        """Return the job that a slot needs, if any, and the list of the result that it belongs in."""
        is_forgotten = not account.is_whole or (
            account.slot <= self._ledger.forgotten_until and not any(map(has_listed, account.jobs))
        )
        job: _Job | None = {"zones": None}
        if fans_out := self._entry.definition.fans_out:
            job = self._for_agent(account) if self._agent else self._for_all(account)
        elif any(job["state"] not in _NEVER_RAN for job in account.jobs):
            is_forgotten = self._is_past_retrying(account)
            job = job if is_forgotten else None
        if not job:
            is_others = self._agent and not (account.debts or self._has_own_job(account.slot))
            return None, result.not_owed if is_others and not is_forgotten else result.already_ran
        if job.get("makes_up") and not account.waiver and self._is_held(account):
            return None, result.held
        if self._force:
            return job, result.slots
        if account.waiver or is_forgotten:
            return None, result.waived if account.waiver else result.forgotten
        if fans_out and not account.then and all(debt.is_under_way for debt in account.debts.values()):
            return None, result.not_owed
        return job, result.slots

    def _is_held(self, account: Account) -> bool:
        """Whether a fan-out would now serve nobody, or run `then` ahead of a child that is stopping."""
        if any(awaits_children(self._store.history, job) for job in account.jobs):
            return True
        owed = (agent for agent, debt in account.debts.items() if not debt.is_under_way)
        return all(len(self._ledger.audience.barred(page)) == len(page) for page in batched(owed, 500))

    def _is_past_retrying(self, account: Account) -> bool:
        """Whether the slot is owed, and only the archive has the job that a retry would follow."""
        return bool(account.debts) and not self._store.history.read([account.jobs[-1]["id"]])

    def _for_agent(self, account: Account) -> _Job | None:
        agent = str(self._agent)
        if debt := account.debts.get(agent):
            return None if debt.is_under_way else {"agent": agent}
        if self._has_own_job(account.slot):
            return None
        zones = self._zones_left(account)
        # Otherwise a fan-out has had that slot, and the agent was not among those that it was for.
        is_open = not account.is_whole or zones or not any(map(has_listed, account.jobs))
        # A slot from before the schedule was nobody's, so a backfill of it is for all.
        is_its = self._ledger.audience.at(
            account.slot, zones, has_joined=account.slot > self._entry.generation
        )
        return {"agent": agent} if is_open and is_its else None

    def _has_own_job(self, slot: int) -> bool:
        return bool(self._store.records.jobs_at(self._ledger.id, str(self._agent), [slot]))

    def _for_all(self, account: Account) -> _Job | None:
        is_listed = any(map(has_listed, account.jobs))
        if not account.is_whole:
            return {"zones": self._zones_at(account.slot)}
        # A whole fan-out goes by the present recurrence, which may not tell whose the slot was.
        is_named = is_listed or (account.slot <= self._unsure_until and NOBODY not in account.debts)
        if is_named and any(not debt.is_under_way for debt in account.debts.values()):
            return {"makes_up": ALL, "zones": self._zones_at(account.slot)}
        if zones := self._zones_left(account):
            return {"zones": zones}
        is_coming = any(job["kind"] == Kind.SYSTEM and is_under_way(job) for job in account.jobs)
        return None if is_listed or is_coming else {"zones": self._zones_at(account.slot)}

    def _zones_at(self, slot: int) -> list[str] | None:
        recurrence = self._entry.definition.recurrence
        return recurrence.zones_at(slot) if isinstance(recurrence, LocalRecurrence) else None

    def _zones_left(self, account: Account) -> list[str]:
        """Return the zones of a local schedule's slot that no fan-out has had."""
        zones = self._zones_at(account.slot) or []
        for job in filter(_has_had_its_zones, account.jobs):
            zones = [zone for zone in zones if zone not in job.get("zones", zones)]
        return zones

    def _start(self, account: Account, wanted: _Job, result: Backfill) -> bool:
        if not (made := make_up(self._store, self._catalog, self._ledger, account, **wanted)):
            return False
        id, ready = made
        result.jobs.append(id)
        if ready and self._is_sendable:
            self._is_sendable = send(self._store, self._catalog, self._sender, self._entry, ready)
        elif ready:
            self._store.jobs.put_back([job["id"] for job in ready])
        return True


def _has_had_its_zones(job: StoredJob) -> bool:
    return job["kind"] == Kind.SYSTEM and (has_listed(job) or is_under_way(job))


def _past_range(store: Store, id: str, entry: Entry, start: Moment, end: Moment | None) -> tuple[int, int]:
    recurrence = entry.definition.recurrence
    if recurrence.custom or recurrence.text == "{}":
        raise InvalidInput(f"id: {id!r} has no slots that can be worked out")
    zone = recurrence.zone
    now = store.link.now()
    first, last = moment("start", start, zone), now if end is None else moment("end", end, zone)
    if last < first:
        raise InvalidInput("start: lies in the future" if end is None else "end: lies before start")
    return first, min(last, now)


def _too_many() -> InvalidInput:
    return InvalidInput(f"start: the range holds more than {LARGEST_BACKFILL:,} slots; split it")
