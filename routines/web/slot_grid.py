"""A per-agent schedule's latest slots against its agents, with those that it has served worst first."""

import time
from collections import Counter
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, replace
from datetime import datetime
from heapq import nsmallest
from threading import Lock

from routines import Routines
from routines.definitions.accounts import Account, Debt, is_original
from routines.definitions.ledger import Ledger
from routines.model.missing import is_served
from routines.model.records import children_of
from routines.model.states import Kind
from routines.schedule.values import to_datetime
from routines.store.history import History

AGENTS = 10
_LATEST, _COLUMNS, _MOST_SLOTS = 16, 32, 500  # Past the latest, only a slot that owes a run is a column.
MOST_AT_ONCE = 200  # The grid of more agents is drawn in the background.
_MOST_READ = 2_000_000  # Runs. Older slots are left off.
_REST = 4  # Times as long as it took to draw, so that an open page keeps Redis mostly free.
_KEPT_FOR = 120  # Seconds.
_CURRENT_FOR = 10  # Seconds from when its drawing began.


@dataclass(frozen=True)
class Column:
    slot: datetime
    agents: int  # That it was for, as far as is known.
    left_out: dict[str, int]  # By reason.
    under_way: int
    is_waived: bool
    debts: dict[str, Debt]  # Of the agents that have a row.
    served: set[str]  # Likewise.


@dataclass(frozen=True)
class Grid:
    at: datetime
    columns: list[Column]  # Oldest first.
    worst: list[tuple[str, int]]  # Agents, each with the number of slots that left it out.
    agents_left_out: int
    runs_left_out: int
    slots_read: int
    is_stale: bool = False

    @property
    def unserved(self) -> list[datetime]:
        return [column.slot for column in self.columns if column.left_out and not column.is_waived]


class Grids:
    """A large grid takes seconds, so a page shows the last one while the next is drawn."""

    def __init__(self) -> None:
        self._painter = ThreadPoolExecutor(1, "routines-grid")
        self._lock = Lock()
        self._drawing: dict[str, Future[None]] = {}
        self._drawn: dict[str, tuple[Grid | None, object, float, float]] = {}  # With what it saw, and when.

    def get(self, rt: Routines, id: str) -> Grid | None:
        """Return None until there is a recent one."""
        (latest,) = rt.store.history.recent([id], _LATEST)
        if (
            max([rt.store.agents.count(), *(sum(children_of(job).values()) for job in latest)])
            <= MOST_AT_ONCE
        ):
            return draw(rt, id)
        (timer,) = rt.store.timers.read([id])
        present = timer.slot, [(job["id"], job["state"]) for job in latest], rt.store.deadlines.waivers(id)
        with self._lock:
            if id in self._drawing and self._drawing[id].done():
                self._drawing.pop(id).result()  # Raises what it met.
            grid, seen, began, ended = self._drawn.get(id, (None, None, 0, 0))
            age = time.monotonic() - ended
            if id not in self._drawing and age > min(_REST * (ended - began), _KEPT_FOR / 2):
                self._drawing[id] = self._painter.submit(self._redraw, rt, id, present)
        is_stale = seen != present or time.monotonic() - began > _CURRENT_FOR
        return replace(grid, is_stale=is_stale) if grid and age < _KEPT_FOR else None

    def _redraw(self, rt: Routines, id: str, present: object) -> None:
        began = time.monotonic()
        self._drawn[id] = draw(rt, id), present, began, time.monotonic()


def draw(rt: Routines, id: str) -> Grid:
    now = rt.store.link.now()
    read = rt.store.read_on(lambda records: _latest_accounts(rt, records, id, now))
    accounts = [*read[:_LATEST], *filter(_owes, read[_LATEST:])]
    counts = Counter(
        agent
        for account in accounts
        for agent, debt in account.debts.items()
        if not (account.waiver or debt.is_under_way)
    )
    worst = nsmallest(AGENTS, counts.items(), key=lambda row: (-row[1], row[0]))
    shown = [agent for agent, _ in worst]
    served = rt.store.read_on(lambda records: _served(records, id, shown, [each.slot for each in accounts]))
    columns = [_column(account, shown, served) for account in reversed(accounts)]
    return Grid(to_datetime(now), columns, worst, len(counts), counts.total(), len(read))


def _latest_accounts(rt: Routines, records: History, id: str, now: int) -> list[Account]:
    accounts: list[Account] = []
    entry, runs, columns = rt.store.timers.entry(id), 0, 0
    for account in Ledger(rt.store, rt.catalog, records, id, entry).accounts(0, now) if entry else ():
        accounts.append(account)
        runs += account.records_read + len(account.debts)
        columns += len(accounts) <= _LATEST or _owes(account)
        if runs > _MOST_READ or columns == _COLUMNS or len(accounts) == _MOST_SLOTS:
            break
    return accounts


def _served(records: History, id: str, agents: list[str], slots: list[int]) -> set[tuple[str, int]]:
    """That an agent is owed nothing does not show that it was served: the slot may be another zone's."""
    jobs = (job for agent in agents if agent for job in records.jobs_at(id, agent, slots))
    return {(job["agent"], job["slot"]) for job in jobs if is_served(job)}


def _owes(account: Account) -> bool:
    return bool(account.debts) and not account.waiver


def _column(account: Account, shown: list[str], served: set[tuple[str, int]]) -> Column:
    debts = account.debts
    left_out = Counter[str](debt.reason for debt in debts.values() if not debt.is_under_way)
    listed = sum(sum(children_of(job).values()) for job in account.jobs if is_original(job))
    made_up = sum(is_served(job) for job in account.jobs if job["kind"] == Kind.AGENT)
    return Column(
        slot=to_datetime(account.slot),
        agents=max(listed, len(debts)) if listed else len(debts) + made_up,
        left_out=dict(left_out.most_common()),
        under_way=len(debts) - left_out.total(),
        is_waived=bool(account.waiver),
        debts={agent: debts[agent] for agent in shown if agent in debts},
        served={agent for agent in shown if (agent, account.slot) in served},
    )
