"""Accepting that slots stay unserved."""

from itertools import groupby, islice
from typing import NamedTuple

from routines.api.missing import entry_of
from routines.definitions.accounts import NOBODY
from routines.definitions.catalog import Catalog
from routines.definitions.ledger import Ledger
from routines.definitions.overdue import review
from routines.errors import Conflict, InvalidInput
from routines.model.actor import current_actor
from routines.model.checks import check_text
from routines.model.words import clock, counted
from routines.schedule.values import Moment, moment
from routines.store import Store
from routines.store.deadlines import Waiver
from routines.store.history import change_record

_MOST_UNKNOWN = 10_000  # Slots without records that are counted.


class WaiverPlan(NamedTuple):
    id: str
    slots: list[int]  # Oldest first.
    running: list[int]  # These are left out, or whatever then failed in them would raise no alarm.
    runs: int
    agents: int

    @property
    def in_words(self) -> str:
        owed = f", with {counted(self.runs, 'missing run')}" if self.runs else ""
        whose = f" for {counted(self.agents, 'agent')}" if self.agents else ""
        return f"{counted(len(self.slots), 'slot')} ({_span(self.slots)}){owed}{whose}"


def plan_waiver(
    store: Store, catalog: Catalog, id: str, slot: Moment | None, through: Moment | None = None
) -> WaiverPlan:
    entry, now = entry_of(store, id, None), store.link.now()
    recurrence, policy = entry.definition[:2]
    overdue = store.deadlines.overdue(id)
    if slot is not None:
        first = moment("slot", slot, recurrence.zone)
        last = first + (0 if first % 1000 else 999)  # Slots are shown to the second.
    elif policy.deadline:
        spans = filter(None, (overdue, store.deadlines.unjudged(id)))
        first, last = min((span.first for span in spans), default=now), now - policy.deadline
    elif through is not None:
        first, last = 0, now
    else:
        raise InvalidInput(f"slot: {id!r} has no deadline, so say which slot to waive, or through which")
    if through is not None:
        last = min(last, moment("through", through, recurrence.zone))
        if slot is not None and last < first:
            raise InvalidInput("through: lies before the slot")
    span = "for that slot" if slot is not None else "past its deadline" if policy.deadline else "by then"
    ledger = Ledger(store, catalog, store.records, id, entry)
    slots, running, recorded, agents, runs = set[int](), set[int](), set[int](), set[str](), 0
    for account in ledger.accounts(first, last):
        recorded.add(account.slot)
        debts = filter(None, (account.then, *account.debts.values()))
        if account.waiver or not account.is_undone:
            continue
        if slot is None and any(debt.reason == "waiting" for debt in debts):
            running.add(account.slot)
        else:
            slots.add(account.slot)
            agents.update(account.debts)
            runs += len(account.debts)
    if overdue:  # A late slot stays late when its records are gone.
        gone = ledger.slots_past_records(max(first, overdue.first), min(last, overdue.last))
        unknown = {*overdue, *islice(gone, _MOST_UNKNOWN)} - recorded
        slots.update(each for each in unknown if first <= each <= last and not ledger.waiver_of(each))
    if running and not slots:
        raise Conflict(f"slot: what {id!r} owes {span} is under way; wait, cancel it, or name a slot")
    if not slots:
        raise Conflict(f"slot: {id!r} owes nothing {span}")
    return WaiverPlan(id, sorted(slots), sorted(running), runs, len(agents - {NOBODY}))


def waive(store: Store, catalog: Catalog, plan: WaiverPlan, note: str) -> None:
    if not (note := check_text("note", note).strip()):
        raise InvalidInput("note: say why it is waived")
    running = set(plan.running)
    for is_running, group in groupby(sorted(plan.slots + plan.running), running.__contains__):
        if not is_running:
            slots = list(group)
            waiver = Waiver(slots[0], slots[-1], note, current_actor(), store.link.now())
            if store.archive:  # First, so that nothing is waived while it is away.
                store.archive.put_waiver(plan.id, waiver)
            change = change_record("waive", plan.id, f"{_span(slots)}: {note}")
            store.deadlines.waive(plan.id, waiver._asdict(), change)
    review(store, catalog, plan.id)


def _span(slots: list[int]) -> str:
    return clock(slots[0]) + (f" to {clock(slots[-1])}" if slots[1:] else "")
