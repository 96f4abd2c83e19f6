"""One agent's latest slots. Those that gave it no job are known only from what they owe it."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import datetime
from functools import partial

from routines import Routines
from routines.api.missing import find_missing
from routines.definitions.accounts import Account
from routines.errors import ArchiveUnavailable
from routines.model.missing import MissingRuns
from routines.model.records import Routine, Run
from routines.schedule.values import to_datetime

_RUNS = 12


@dataclass(frozen=True)
class WaivedRun:
    routine: str
    slot: datetime
    reason: str
    by: str
    note: str


class AgentRuns:
    """`missing` is None while the archive is away. `owing` has each routine's slots, newest first."""

    def __init__(self, rt: Routines, agent: str, shown: Sequence[Routine], routines: int, slots: int) -> None:
        self._agent = agent
        self.owing: dict[str, list[Account]] = {}
        self.missing: MissingRuns | None = None
        find = partial(find_missing, rt.store, rt.catalog, agent=agent, since=None, until=None, offset=0)
        with suppress(ArchiveUnavailable):
            self.missing = find(None, limit=5, routines=routines, slots=slots, meet=self._meet)
            for routine in shown if self.missing.is_partial else ():
                if routine.id not in self.owing and routine.status != "invalid":
                    find(routine.id, limit=0, slots=_RUNS, meet=self._meet)

    def with_owed(self, routine: Routine) -> Routine:
        """Add to its latest runs the slots that have no job, each with the reason as its state."""
        had = {run.slot for run in routine.recent}
        debts = ((to_datetime(each.slot), each.debts[self._agent]) for each in self.owing.get(routine.id, ()))
        owed = [Run(slot, debt.reason, None) for slot, debt in debts if slot not in had]
        runs = sorted([*routine.recent, *owed], key=lambda run: run.slot, reverse=True)
        return replace(routine, recent=runs[:_RUNS])

    def waived(self) -> list[WaivedRun]:
        return sorted(self._waived(), key=lambda run: run.slot, reverse=True)

    def _waived(self) -> Iterator[WaivedRun]:
        for routine, accounts in self.owing.items():
            for each in accounts:
                if waiver := each.waiver:
                    reason = each.debts[self._agent].reason
                    yield WaivedRun(routine, to_datetime(each.slot), reason, waiver.by, waiver.note)

    def _meet(self, routine: str, account: Account) -> None:
        accounts = self.owing.setdefault(routine, [])
        if self._agent in account.debts:
            accounts.append(account)
