"""Slots that have not succeeded for all their agents by their deadline."""

from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import chain, islice

from routines.definitions.accounts import NOBODY, Account, Debt
from routines.definitions.audience import awaited_agents
from routines.definitions.catalog import Catalog
from routines.definitions.ledger import Ledger
from routines.model.entry import Entry
from routines.model.words import clock, counted, some, tally
from routines.store import Store
from routines.store.deadlines import Slots, Verdict
from routines.store.history import History
from routines.store.outages import Loss

_MOST_UNKNOWN = 100  # Slots without records that are looked at, between the first and last overdue.
_COUNTED = 5000  # Agents of one slot. The alarm says "many" of more.
_GLANCE = 10  # Slots and jobs that are looked at for a second late slot.
_SLOTS_RESTORED = 2000  # With their jobs, for each routine.


def judge(store: Store, catalog: Catalog, routine: str, now: int) -> None:
    """Record the verdict on the slots whose deadline has come, which announces any that are late."""
    slots, entry = store.deadlines.unjudged(routine), store.timers.entry(routine)
    if not (slots and entry and (deadline := entry.definition.policy.deadline)):
        store.deadlines.judge(routine, first=slots.first if slots else None)
        return
    through = now - deadline
    verdict = _verdict(_ledger(store, catalog, routine, entry).accounts(slots.first, through))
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
        verdict=verdict,
    )


def review(store: Store, catalog: Catalog, routine: str) -> None:
    """Take those that have been served or waived off a routine's overdue slots, and add any owed again."""
    if slots := store.deadlines.excused(routine):
        _review_excused(store, catalog, routine, slots)
    if slots := store.deadlines.overdue(routine):
        _review_overdue(store, catalog, routine, slots)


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
                if owed := [account.slot for account in accounts if account.is_undone]:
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


def earlier_late(store: Store, catalog: Catalog, routine: str, latest: int) -> str | None:
    """Say if slots before the latest late one are late too. It looks at only a few."""
    spans = filter(None, (store.deadlines.overdue(routine), store.deadlines.unjudged(routine)))
    first, entry = min((span.first for span in spans), default=latest), store.timers.entry(routine)
    if first >= latest or not entry:
        return None
    ledger = _ledger(store, catalog, routine, entry, _COUNTED)
    accounts = chain(ledger.accounts(first, first), ledger.accounts(first + 1, latest - 1, most=_GLANCE))
    for account in filter(_is_late, accounts):
        return f"At least one earlier slot is late too: {in_words(account)}."
    if ledger.stopped_at or (first < ledger.known_since and not ledger.waiver_of(first)):
        return f"Earlier slots may be late too, from {clock(first)} on."
    return None


def late_in_then(store: Store, catalog: Catalog, routine: str) -> Account | None:
    """Return the latest overdue slot, if its `then` function has not succeeded."""
    system = catalog.registry.system_of(routine)
    slots = store.deadlines.overdue(routine) if system and system.then else None
    if slots and (entry := store.timers.entry(routine)):
        account = _ledger(store, catalog, routine, entry, enough=1).account(slots.last)
        return account if account and account.then else None
    return None


def in_words(account: Account) -> str:
    reasons = Counter[str](debt.reason for debt in account.debts.values())
    slot = f"the slot of {clock(account.slot)} has not succeeded"
    if account.then and not account.debts:
        see = f": see job {account.then.job}" if account.then.job else ""
        return f"{slot} in its `then` function ({account.then.reason}){see}"
    if NOBODY in account.debts:
        return f"{slot} ({', '.join(reasons)})"
    if account.through is not None:
        return f"{slot} for many agents ({', '.join(reasons)}), such as {some(sorted(account.debts)[:3])}"
    agents = some(sorted(islice(account.debts, 1000)), len(account.debts))
    return f"{slot} for {counted(len(account.debts), 'agent')} ({tally(reasons)}): {agents}"


def _review_overdue(store: Store, catalog: Catalog, routine: str, slots: Slots) -> None:
    account = _latest_overdue(store, catalog, routine, slots)
    if account and account.slot == slots.last:
        return
    entry, first = store.timers.entry(routine), account.slot + 1 if account else slots.first
    cleared = _ledger(store, catalog, routine, entry).accounts(first, slots.last) if entry else ()
    # One is late here only if its agent has come back this moment.
    excused = [each.slot for each in cleared if _is_late(each) or _is_excused(each)]
    span = (excused[-1], excused[0]) if excused else None
    store.deadlines.narrow(routine, tuple(slots), account.slot if account else None, span)


def _review_excused(store: Store, catalog: Catalog, routine: str, slots: Slots) -> None:
    verdict, entry = Verdict(), store.timers.entry(routine)
    if entry and (deadline := entry.definition.policy.deadline):
        ledger = _ledger(store, catalog, routine, entry)
        if ledger.audience.is_unknown:  # Those that have left would all seem to be back.
            return
        first = max(slots.first, store.link.now() - deadline - store.settings.keep_jobs_for)
        verdict = _verdict(ledger.accounts(first, slots.last), told=store.deadlines.overdue(routine))
    if verdict != {"excused": slots}:
        store.deadlines.rejudge(routine, tuple(slots), verdict)


def _verdict(accounts: Iterable[Account], told: Slots | None = None) -> Verdict:
    """The accounts come newest first. Those that have been `told` of are overdue already."""
    verdict = Verdict()
    for account in accounts:
        slot = account.slot
        if _is_excused(account):
            verdict["excused"] = slot, verdict.get("excused", (slot, slot))[1]
        elif _is_late(account) and not (told and told.first <= slot <= told.last):
            verdict["late"] = slot, verdict.get("late", (slot, slot))[1]
            verdict["slots"] = verdict.get("slots", 0) + 1
            verdict["detail"] = verdict.get("detail") or in_words(account)
    return verdict


def _is_late(account: Account) -> bool:
    return account.is_undone and not account.waiver


def _is_excused(account: Account) -> bool:
    return account.may_owe_absent and not (account.is_undone or account.waiver)


def _latest_overdue(store: Store, catalog: Catalog, routine: str, slots: Slots) -> Account | None:
    entry = store.timers.entry(routine)
    if not (entry and entry.definition.policy.deadline):
        return None
    for account in _late(store, catalog, routine, entry, slots):
        return account
    # That its records are gone is no sign that it was served.
    ledger = _ledger(store, catalog, routine, entry)
    gone = islice(ledger.slots_past_records(*slots), _MOST_UNKNOWN)
    for slot in (slots.last, *gone, slots.first):
        if not (ledger.waiver_of(slot) or ledger.account(slot)):
            return Account(slot, [], debts={NOBODY: Debt("unknown")})
    return None


def _late(store: Store, catalog: Catalog, routine: str, entry: Entry, slots: Slots) -> Iterator[Account]:
    return filter(_is_late, _ledger(store, catalog, routine, entry, _COUNTED).accounts(*slots))


def _ledger(store: Store, catalog: Catalog, routine: str, entry: Entry, enough: int = 0) -> Ledger:
    return Ledger(store, catalog, store.read_on(_reachable), routine, entry, enough=enough)


def _reachable(records: History) -> History:
    records.read([""])
    return records
