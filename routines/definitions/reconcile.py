"""Finds and repairs timers that differ from their source, for boot, the watchdog and operators alike."""

from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

from routines.definitions.catalog import Catalog
from routines.definitions.declarations import stored_flow_declaration
from routines.definitions.planner import Declaration, Planner
from routines.errors import InvalidInput
from routines.model import names
from routines.model.batches import batched
from routines.model.entry import Entry, entry_or_none
from routines.schedule.slots import LONGEST_STAGGER, ON_TIME
from routines.store import Store
from routines.store.timers import Stored

OFF_SLOT = "its timer is not at its next slot"
_GONE = "its flow is gone from the store"


@dataclass(frozen=True)
class Finding:
    """A routine whose timer disagrees with its source."""

    routine: str
    kind: str  # "missing", "drifted", "orphaned" or "invalid".
    detail: str
    repaired: bool = False


@dataclass
class Coverage:
    """What `rt.reconcile` found. `covered` counts the routines that are in order."""

    covered: int = 0
    findings: list[Finding] = field(default_factory=list)

    @property
    def counts(self) -> dict[str, int]:
        """The number of routines that are covered, and of each kind of finding."""
        found = Counter(finding.kind for finding in self.findings)
        return {"covered": self.covered} | {
            k: found[k] for k in ("missing", "drifted", "orphaned", "invalid")
        }


@dataclass
class _Repairs:
    declare: list[Declaration] = field(default_factory=list)
    move: list[tuple[str, Stored, int | None]] = field(default_factory=list)
    remove: list[str] = field(default_factory=list)
    retire: list[str] = field(default_factory=list)
    flag: list[tuple[str, Stored, str]] = field(default_factory=list)


class Reconciler:
    """Every write is conditional on what was read, so any number may run beside beats and each other.

    Only an operator's run removes a routine: `unattended`, it is flagged for the operator to judge.
    """

    def __init__(
        self,
        store: Store,
        catalog: Catalog,
        planner: Planner,
        code: Mapping[str, Declaration],
        *,
        apply: bool,
        unattended: bool,
    ) -> None:
        self._store = store
        self._catalog = catalog
        self._planner = planner
        self._code = code
        self._apply = apply
        self._unattended = unattended
        self._roster, declared = ("0", {}) if unattended else self._store.roster.code_of_beats()
        live = () if unattended else store.roster.live(self._store.roster.beats())
        self._live_code = {id for beat in live for id in declared.get(beat, ())}

    def pages(self, but: Collection[str] = ()) -> Iterator[Coverage]:
        """Check every routine, a page at a time."""
        reported = set(but)
        for ids in self._store.timers.pages_of_ids():
            page = self.check([id for id in ids if id not in reported and id not in self._code])
            reported.update(finding.routine for finding in page.findings)
            yield page
        yield from map(self.check, batched(self._code, 500))

    def check(self, ids: Sequence[str]) -> Coverage:
        coverage, repairs = Coverage(), _Repairs()
        stored_rows = self._store.timers.read(ids)
        now = self._store.link.now()  # Read last, so that no timer seems to have moved ahead of it.
        for id, stored in zip(ids, stored_rows, strict=True):
            if stored == (None, None, None) and id not in self._code:
                continue  # It was deleted a moment ago.
            if verdict := self._judge(id, stored, now, repairs):
                coverage.findings.append(Finding(id, *verdict))
            else:
                coverage.covered += 1
        if self._apply and coverage.findings:
            done = self._repair(repairs)
            coverage.findings = [replace(f, repaired=f.routine in done) for f in coverage.findings]
        return coverage

    def _judge(self, id: str, stored: Stored, now: int, repairs: _Repairs) -> tuple[str, str] | None:
        entry = entry_or_none(stored.entry)
        try:
            source = (
                stored_flow_declaration(self._catalog, id, stored.flow) if stored.flow else self._code.get(id)
            )
        except InvalidInput as error:
            repairs.flag.append((id, stored, f"its stored flow is damaged: {error}"))
            return "invalid", repairs.flag[-1][2]

        is_code = names.is_code(id)
        # During a deploy, beats and this process may rightly differ about code.
        is_contested = is_code and (self._unattended or id in self._live_code)
        if source and (not entry or (entry.definition.text != source.definition.text and not is_contested)):
            repairs.declare.append(source)
            if entry:
                return "drifted", "its entry differs from its declaration"
            if stored.entry is None:
                return "missing", "it has no entry"
            return "invalid", "its stored entry cannot be read"
        if stored.entry is None:
            repairs.remove.append(id)
            return "orphaned", "a timer with no routine"
        if not source and id.startswith(names.FLOW):
            repairs.flag.append((id, stored, _GONE)) if self._unattended else repairs.remove.append(id)
            return "orphaned", _GONE
        if not source and is_code and not is_contested:
            repairs.retire.append(id)
            return "orphaned", "neither this app's code nor any live beat declares it"
        if not entry:
            repairs.flag.append((id, stored, "its stored entry cannot be read; register it again"))
            return "invalid", repairs.flag[-1][2]
        return self._judge_timer(id, entry, stored, now, repairs)

    def _judge_timer(
        self, id: str, entry: Entry, stored: Stored, now: int, repairs: _Repairs
    ) -> tuple[str, str] | None:
        recurrence, policy = entry.definition[:2]
        slot = stored.slot
        if stored.score is None:
            resumed = (
                now if recurrence.custom else recurrence.after(self._last_slot(id, entry, now), entry.anchor)
            )
            repairs.move.append((id, stored, policy.bound(resumed)))
            return "missing", "it has no timer"
        if recurrence.custom:
            return None
        if slot is None:
            is_sound = (
                policy.max_runs is not None or policy.bound(recurrence.after(now, entry.anchor)) is None
            )
        elif recurrence.is_local:
            # It may stand before its next slot. With `max_runs`, it passes over zones that have made theirs.
            is_sound = policy.max_runs is not None or slot <= (recurrence.after(now + ON_TIME, 0) or slot)
        else:
            # The margin spares timers when the clock is set back by a little, and a first slot's stagger.
            margin = ON_TIME + (LONGEST_STAGGER if slot == entry.anchor else 0)
            furthest = recurrence.after(now + margin, entry.anchor) or recurrence.at or slot
            is_sound = recurrence.after(slot - 1, entry.anchor) == policy.bound(slot) and slot <= furthest
        if is_sound:
            return None
        repairs.move.append((id, stored, policy.bound(recurrence.after(now, entry.anchor))))
        return "drifted", OFF_SLOT

    def _last_slot(self, id: str, entry: Entry, now: int) -> int:
        """Return the last moment accounted for, from which a lost timer resumes with no gap or repeat."""
        history = self._store.history
        jobs = [job["slot"] for job in history.between(id, 0, now, limit=20) if "trigger" not in job]
        skips = [skip["last"] for skip in self._store.listing.skips(id)[:1]]
        forgotten = [gist[0] for gist in history.forgotten([id]) if gist]
        # A one-time routine runs even if its moment had passed when it was declared.
        declared = entry.generation if entry.definition.recurrence.at is None else 0
        return min(max([declared, *jobs, *skips, *forgotten]), now)

    def _repair(self, repairs: _Repairs) -> set[str]:
        timers = self._store.timers
        outcomes = self._planner.declare(repairs.declare, repairing=True)
        done = {d.id for d, outcome in zip(repairs.declare, outcomes, strict=True) if outcome != "unchanged"}
        done.update(timers.move(repairs.move), timers.remove(repairs.retire, roster=self._roster))
        removed = timers.remove(repairs.remove, orphans=True)
        for id, stored, problem in repairs.flag:
            timers.flag(id, stored, problem, park=entry_or_none(stored.entry) is None)
        if self._unattended and not all(map(names.is_code, removed)):
            self._store.upkeep.note_damage("routines were deleted from the store, and must be declared again")
        return done | set(removed)
