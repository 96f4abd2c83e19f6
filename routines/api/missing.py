"""Listing the runs that were owed and have no success."""

from collections.abc import Callable
from heapq import merge
from itertools import islice, repeat

from routines.api.paging import read_batches
from routines.definitions.accounts import Account, Debt
from routines.definitions.catalog import Catalog
from routines.definitions.describe import no_such_routine
from routines.definitions.ledger import Ledger, check_agent_of
from routines.errors import Conflict, InvalidInput
from routines.model import names
from routines.model.entry import Entry, entry_or_none
from routines.model.missing import MissingRun, MissingRuns
from routines.model.records import JobRecord, when
from routines.schedule.values import Moment, moment, to_datetime
from routines.store import Store

MOST_ROUTINES = 2000
_MOST_WORK = (
    200_000  # Slots. One whose children are read counts as `_A_FAN_OUT`, and each `_AGENTS` as one more.
)
_BRIEF_WORK = 300
_A_FAN_OUT, _AGENTS = 20, 10


def find_missing(
    store: Store,
    catalog: Catalog,
    id: str | None,
    agent: str | None,
    since: Moment | None,
    until: Moment | None,
    offset: int,
    limit: int,
    *,
    routines: int | None = None,
    slots: int | None = None,
    is_brief: bool = False,
    meet: Callable[[str, Account], None] | None = None,
) -> MissingRuns:
    """It looks at up to so many `routines`, and at the latest `slots` of each.

    If it `is_brief`, it counts only a little further than the page reaches.
    `meet` is given each slot that it looks at, with its routine, waived ones too.
    """
    routines = routines or MOST_ROUTINES
    entries = {id: entry_of(store, id, agent)} if id else _entries(store, agent, routines)
    zone = entries[id].definition.recurrence.zone if id else None
    first = 0 if since is None else moment("since", since, zone)
    last = store.link.now() if until is None else moment("until", until, zone) - 1
    if until is not None and last + 1 < first:
        raise InvalidInput("until: lies before since")
    records = store.records
    enough = offset + limit + 1 if is_brief else 0
    ledgers = [
        Ledger(store, catalog, records, *each, agent, enough=enough)
        for each in islice(entries.items(), routines)
    ]
    known_since = max((ledger.known_since for ledger in ledgers), default=0)
    is_partial, work, total = len(entries) > routines, 0, 0
    rows: list[tuple[str, str, int, Debt]] = []
    each_ones = (zip(repeat(each.id), each.slots(first, last, most=slots or _MOST_WORK)) for each in ledgers)
    for routine, (slot, settle) in merge(*each_ones, key=lambda row: -row[1][0]):
        if work > _MOST_WORK:
            is_partial, known_since = True, max(known_since, slot + 1)
            break
        account = settle()
        if meet:
            meet(routine, account)
        work += (
            1
            + _A_FAN_OUT * bool(account.records_read)
            + (account.records_read + len(account.debts)) // _AGENTS
        )
        if account.waiver:
            continue
        if not account.is_whole:
            known_since = max(known_since, account.slot + 1)
        if len(rows) < limit and total + len(account.debts) > offset:
            agents = sorted(account.debts)[max(offset - total, 0) :][: limit - len(rows)]
            rows += [(routine, each, account.slot, account.debts[each]) for each in agents]
        total += len(account.debts)
        if account.through is not None or (0 < enough <= total and work > _BRIEF_WORK):
            is_partial = True
            break
    if stopped_at := max((ledger.stopped_at for ledger in ledgers), default=0):
        is_partial, known_since = True, max(known_since, stopped_at + 1)
    found = read_batches(records.read, (debt.job for *_, debt in rows if debt.job))
    jobs = {job["id"]: JobRecord.read(job) for job in found}
    items = [
        MissingRun(routine, each or None, to_datetime(slot), debt.reason, jobs.get(debt.job or ""))
        for routine, each, slot, debt in rows
    ]
    return MissingRuns(
        items, total, offset, limit, is_partial, when(known_since if known_since > first else None)
    )


def entry_of(store: Store, id: str, agent: str | None) -> Entry:
    (stored,) = store.timers.read([id])
    if not (entry := entry_or_none(stored.entry)):
        raise (
            Conflict(f"id: the stored entry of {id!r} cannot be read")
            if stored.entry
            else no_such_routine(store, id)
        )
    check_agent_of(id, entry, agent)
    return entry


def _entries(store: Store, agent: str | None, most: int) -> dict[str, Entry]:
    """A sync that is skipped is made up by the next, so sources are left out. Those that fail come early."""
    code = [id for id in store.timers.code_ids() if not id.startswith(names.SOURCE)]
    pages = [store.listing.owned_by(agent)] if agent else store.timers.pages_of_ids()
    others = islice((id for page in pages for id in page if not names.is_code(id)), most + 1)
    failing = [] if agent else store.listing.in_streak("failed", at_least=1, limit=most)[0]
    ids = [
        *code,
        *(id for id in failing if not names.is_code(id) and not id.startswith(names.SOURCE)),
        *others,
    ]
    entries = store.timers.entries(ids).items()
    return {id: e for id, e in entries if not agent or e.definition.fans_out or e.definition.agent == agent}
