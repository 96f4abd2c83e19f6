"""Slots that have not succeeded for all their agents by their deadline."""

from collections import Counter
from collections.abc import Iterator
from itertools import islice

from routines.definitions.accounts import NOBODY, Account, Debt
from routines.definitions.audience import awaited_agents
from routines.definitions.catalog import Catalog
from routines.definitions.ledger import Ledger
from routines.model.entry import Entry
from routines.model.words import clock, counted, some, tally
from routines.store import Store
from routines.store.deadlines import Slots
from routines.store.history import History
from routines.store.outages import Loss

_SLOTS_RESTORED = 2000  # With their jobs, for each routine.


def judge(store: Store, catalog: Catalog, routine: str, now: int) -> None:
    """Record the verdict on the slots whose deadline has come, which announces any that are late."""
    slots, entry = store.deadlines.unjudged(routine), store.timers.entry(routine)
    if not (slots and entry and (deadline := entry.definition.policy.deadline)):
        store.deadlines.judge(routine, first=slots.first if slots else None)
        return
    through, late, detail = now - deadline, [], None
    for account in _late(store, catalog, routine, entry, Slots(slots.first, through)):
        late.append(account.slot)
        detail = detail or in_words(account)
    # The slots of an earlier recurrence are on no grid that is known.
    is_on_grid = entry.generation <= through and not entry.definition.recurrence.custom
    following = entry.definition.recurrence.after(through, entry.anchor) if is_on_grid else None
    store.deadlines.judge(
        routine,
        first=slots.first,
        through=through,
        following=max(following or through + store.settings.lease, slots.first),
        is_on_grid=following is not None,
        deadline=deadline,
        late=(late[-1], late[0]) if late else None,
        slots=len(late),
        detail=detail,
    )


def review(store: Store, catalog: Catalog, routine: str) -> None:
    """Take those that have been served or waived off a routine's overdue slots."""
    if slots := store.deadlines.overdue(routine):
        account = _latest_overdue(store, catalog, routine, slots)
        if not account or account.slot < slots.last:
            store.deadlines.narrow(routine, tuple(slots), account.slot if account else None)


def loss_to_mend(store: Store, catalog: Catalog) -> Loss | None:
    """Return a loss of data whose deadlines the archive can bring back, once routines and agents are back."""
    loss = store.outages.loss() if store.archive else None
    if not loss or loss.are_deadlines_back:
        return None
    is_synced = all("synced" in store.sources.report(name) for name in catalog.registry.sources)
    wait = store.settings.lease if is_synced else store.settings.stall_after
    return None if store.link.now() < loss.found_at + wait or awaited_agents(store, catalog) else loss


def restore(store: Store, catalog: Catalog, loss: Loss) -> None:
    """Watch the lost store's slots that are still owed. Raises `ArchiveUnavailable`."""
    for page in store.timers.pages_of_ids():
        for routine, entry in store.timers.entries(page).items():
            if deadline := entry.definition.policy.deadline:
                first = max(loss.used_until - deadline - store.settings.keep_jobs_for, 0)
                ledger = Ledger(store, catalog, store.records, routine, entry)
                accounts = ledger.accounts(first, loss.used_until, most=_SLOTS_RESTORED)
                if owed := [account.slot for account in accounts if account.debts]:
                    store.deadlines.rewatch(routine, owed[-1], owed[0], deadline)
    store.outages.note_deadlines_back()


def latest_late(store: Store, catalog: Catalog, routine: str, now: int) -> Account | None:
    """Return the latest slot that is past its deadline, whether or not a beat has judged it."""
    unjudged, entry = store.deadlines.unjudged(routine), store.timers.entry(routine)
    if unjudged and entry and (deadline := entry.definition.policy.deadline):
        for account in _late(store, catalog, routine, entry, Slots(unjudged.first, now - deadline)):
            return account
    slots = store.deadlines.overdue(routine)
    return _latest_overdue(store, catalog, routine, slots) if slots else None


def in_words(account: Account) -> str:
    reasons = Counter[str](debt.reason for debt in account.debts.values())
    slot = f"the slot of {clock(account.slot)} has not succeeded"
    if NOBODY in account.debts:
        return f"{slot} ({', '.join(reasons)})"
    agents = some(sorted(islice(account.debts, 1000)), len(account.debts))
    return f"{slot} for {counted(len(account.debts), 'agent')} ({tally(reasons)}): {agents}"


def _latest_overdue(store: Store, catalog: Catalog, routine: str, slots: Slots) -> Account | None:
    entry = store.timers.entry(routine)
    if not (entry and entry.definition.policy.deadline):
        return None
    for account in _late(store, catalog, routine, entry, slots):
        return account
    # That its records are gone is no sign that it was served.
    ledger = Ledger(store, catalog, store.read_on(_reachable), routine, entry)
    if ledger.waiver_of(slots.last) or ledger.account(slots.last):
        return None
    return Account(slots.last, [], debts={NOBODY: Debt("unknown")})


def _late(store: Store, catalog: Catalog, routine: str, entry: Entry, slots: Slots) -> Iterator[Account]:
    accounts = Ledger(store, catalog, store.read_on(_reachable), routine, entry).accounts(*slots)
    return (account for account in accounts if account.debts and not account.waiver)


def _reachable(records: History) -> History:
    records.read([""])
    return records
