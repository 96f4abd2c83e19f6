"""Plan, then apply: the one path by which routines are stored, whoever declares them."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from itertools import zip_longest
from typing import Literal, NamedTuple

from routines.definitions.claims import plan_claim
from routines.definitions.differences import differences, routine_fields
from routines.definitions.owners import refuse_owned
from routines.model.batches import batched
from routines.model.checks import is_reordered
from routines.model.entry import Definition, Entry, entry_or_none
from routines.model.names import BEAT, is_code
from routines.schedule.recurrence import Recurrence
from routines.schedule.slots import catch_up, first_timer
from routines.store import Store
from routines.store.sources import Fence
from routines.store.timers import Stored, Write, score_of

Outcome = Literal["created", "unchanged", "updated", "rescheduled"]
"""What saving did. Only "rescheduled" moves an existing timer."""

_BATCH = 1000
_MOST_REMEMBERED = 100_000
_GUESS = Stored(None, None, None)  # Writing before reading saves a new routine a third of its cost.


class Timer(NamedTuple):
    """A timer carried over from elsewhere. Unless it `replaces`, it applies only in place of a new one."""

    slot: int | None
    anchor: int | None = None  # An interval's phase. The default is the slot.
    replaces: bool = False

    @classmethod
    def after_run(cls, recurrence: Recurrence, last_run: int) -> "Timer":
        """Return the timer of a scheduler that counts from a routine's last run."""
        return cls(last_run if recurrence.custom else recurrence.after(last_run, last_run))


class Declaration(NamedTuple):
    id: str
    definition: Definition
    flow: str | None = None  # The flow's JSON, stored in the same step as its timer.
    timer: Timer | None = None

    @property
    def is_code(self) -> bool:
        return is_code(self.id)


class _Overtaken(Exception):
    """What a declaration was made from has changed."""


class Planner:
    """With `sync`, it writes for a source, and raises `SyncSuperseded` once a newer sync has begun."""

    def __init__(self, store: Store, sync: Fence | None = None) -> None:
        self._store = store
        self._sync = sync
        # A beat remembers the phases of what it declares, to bring them back if Redis loses its data.
        self.phases: dict[tuple[str, str], int] | None = None
        # After a loss of data, a routine that looks new may have had its slots up to this moment.
        self.lost_until: int | None = None

    def declare(
        self, declarations: Iterable[Declaration], *, dry_run: bool = False, repairing: bool = False
    ) -> list[Outcome]:
        """Store what differs. A repair writes no flow, and gives way to any change made since it looked."""
        outcomes: list[Outcome] = []
        for batch in batched(declarations, _BATCH):
            stored = self._store.timers.read([declaration.id for declaration in batch])
            outcomes += self._settle(batch, stored, dry_run=dry_run, repairing=repairing)
        return outcomes

    def declare_one(self, declaration: Declaration, by: str) -> Outcome:
        """Store one routine and note who did. If it is new or unchanged, that takes one round trip."""
        return self._settle([declaration], [_GUESS], by=by)[0]

    def revise(self, id: str, declare: Callable[[], Declaration], by: str) -> Outcome:
        """Store what `declare` makes of the stored routine. If that changes meanwhile, it is called again."""
        while True:
            seen = self._store.timers.read([id])
            with suppress(_Overtaken):
                return self._settle([declare()], seen, by=by, is_revision=True)[0]

    def claim_one_time_slots(self, ids: Sequence[str]) -> None:
        """Make the jobs of one-time routines that are due, ahead of retiring them."""
        stored_rows = zip(ids, self._store.timers.read(ids), strict=True)
        entries = ((id, stored, entry_or_none(stored.entry)) for id, stored in stored_rows)
        ending = [
            (Declaration(id, entry.definition._replace(recurrence=Recurrence())), stored)
            for id, stored, entry in entries
            if entry and entry.definition.recurrence.at is not None
        ]
        self._claim_owed_slots(ending, self._store.link.now())

    def _settle(
        self,
        batch: Sequence[Declaration],
        seen: Sequence[Stored],
        *,
        dry_run: bool = False,
        repairing: bool = False,
        by: str | None = None,
        is_revision: bool = False,
    ) -> list[Outcome]:
        outcomes: dict[str, Outcome] = {declaration.id: "unchanged" for declaration in batch}
        pending = list(zip(batch, seen, strict=True))
        while pending := [pair for pair in pending if self._differs(*pair, repairing)]:
            now = self._store.link.recent_now()
            kept = self._retired_timers(
                [d for d, stored in pending if d.is_code or (self._sync and not stored.entry)]
            )
            writes = []
            for declaration, stored in pending:
                outcome, write = self._plan(declaration, stored, kept.get(declaration.id), now)
                outcomes[declaration.id] = outcome
                if is_revision and stored.flow:
                    write = write._replace(old_flow=stored.flow)
                if by and (entry := entry_or_none(stored.entry)):
                    before = routine_fields(entry.definition, stored.flow)
                    after = routine_fields(declaration.definition, declaration.flow)
                    write = write._replace(differences=differences(before, after) or False)
                writes.append(write._replace(flow=bool(write.flow)) if repairing else write)
            if dry_run:
                break
            if by:
                refuse_owned(self._store, "routines", [d.id for d, stored in pending if stored.entry])
            self._claim_owed_slots(pending, now)
            stale = self._store.timers.write(writes, by=by, is_guess=pending[0][1] is _GUESS, sync=self._sync)
            if stale and is_revision:
                raise _Overtaken
            outcomes.update(dict.fromkeys(stale, "unchanged"))
            pending = [
                (declaration, stale[declaration.id]) for declaration, _ in pending if declaration.id in stale
            ]
        return [outcomes[declaration.id] for declaration in batch]

    def _claim_owed_slots(self, changes: Sequence[tuple[Declaration, Stored]], now: int) -> None:
        """A slot that has come is owed, though its routine is retimed before any beat has claimed it."""
        claims = []
        for declaration, stored in changes:
            id, slot = declaration.id, stored.slot
            if slot is not None and slot <= now and (entry := entry_or_none(stored.entry)):
                recurrence, policy = entry.definition[:2]
                if recurrence.text != declaration.definition.recurrence.text and not recurrence.custom:
                    due = catch_up(recurrence, policy, entry.anchor, slot, now)
                    # With no route, a job takes its turn once the beat has asked the router.
                    claims.append(plan_claim(self._store.namespace, id, str(stored.score), entry, due, {}))
        if claims:
            self._store.timers.claim(claims, is_for_beats=True)

    def _differs(self, declaration: Declaration, stored: Stored, repairing: bool) -> bool:
        if stored.flow != declaration.flow and not is_reordered(stored.flow, declaration.flow):
            return not repairing
        if _replaces_timer(declaration) or not _is_same(declaration, stored):
            return True
        if self.phases is not None and not repairing and (entry := entry_or_none(stored.entry)):
            self._remember(declaration, entry.anchor)
        return False

    def _plan(
        self, declaration: Declaration, stored: Stored, kept: Timer | None, now: int
    ) -> tuple[Outcome, Write]:
        definition = declaration.definition
        entry = entry_or_none(stored.entry)
        outcome: Outcome
        score: str | bool
        replacement = declaration.timer if _replaces_timer(declaration) else None
        if entry and entry.definition.recurrence.text == definition.recurrence.text and not replacement:
            outcome, anchor = "updated", entry.anchor
            score = _score_under_new_policy(entry, definition, stored.slot, now)
        else:
            outcome = "rescheduled" if stored.entry else "created"
            # A timer that outlived its entry still knows the phase.
            # So does a parked one know that a one-time flow has run.
            has_survived = stored.slot is not None or (stored.score and declaration.flow)
            survivor = Timer(stored.slot) if not entry and has_survived else None
            given = replacement or survivor or kept or declaration.timer
            if not given and not stored.entry:
                given = self._resumed(declaration)
            anchor, slot = self._new_timer(declaration, given, now)
            if entry and not replacement and _has_run_start(entry, stored, slot):
                slot = definition.recurrence.after(now, anchor)
            score = score_of(definition.policy.bound(slot))
            if definition.recurrence.is_local and definition.policy.enabled:
                # The script adds the zones, and a beat then finds the first slot among them.
                score = score_of(min((given.slot if given else slot) or now + 1, now + 1))
        self._remember(declaration, anchor)
        return outcome, Write(
            declaration.id,
            False if stored.entry is None else stored.entry,
            f"{anchor}\t{definition.text}",
            outcome != "updated",
            score,
            declaration.flow or False,
            declaration.is_code,
        )

    def _new_timer(self, declaration: Declaration, given: Timer | None, now: int) -> tuple[int, int | None]:
        recurrence = declaration.definition.recurrence
        is_celerys = declaration.id.startswith(BEAT)
        anchor, slot = first_timer(
            declaration.id, recurrence, now, stagger=not is_celerys, wait=is_celerys or bool(self.lost_until)
        )
        if given is None:
            remembered = self.phases and self.phases.get((declaration.id, recurrence.text))
            return (remembered, recurrence.after(now, remembered)) if remembered else (anchor, slot)
        if recurrence.start is None and (recurrence.every or recurrence.custom):
            anchor = given.anchor or given.slot or anchor
        if recurrence.custom:
            return min(anchor, now), now
        return anchor, recurrence.after(now if given.slot is None else given.slot - 1, anchor)

    def _resumed(self, declaration: Declaration) -> Timer | None:
        """Slots since a loss of data are missed ones. An interval whose phase is lost has none."""
        recurrence = declaration.definition.recurrence
        phase = (self.phases or {}).get((declaration.id, recurrence.text))
        has_slots = phase or not (recurrence.custom or (recurrence.every and recurrence.start is None))
        return Timer(self.lost_until + 1, phase) if self.lost_until and has_slots else None

    def _retired_timers(self, declarations: Sequence[Declaration]) -> dict[str, Timer]:
        keys = [(d.id, d.definition.recurrence.text) for d in declarations]
        found = zip(keys, self._store.timers.retired(keys), strict=True)
        return {id: Timer(timer.get("slot"), timer["anchor"]) for (id, _), timer in found if timer}

    def _remember(self, declaration: Declaration, anchor: int) -> None:
        recurrence = declaration.definition.recurrence
        if self.phases is None or not recurrence.every:
            return
        if declaration.is_code or len(self.phases) < _MOST_REMEMBERED:
            self.phases[declaration.id, recurrence.text] = anchor


def _replaces_timer(declaration: Declaration) -> bool:
    return declaration.timer is not None and declaration.timer.replaces


def _has_run_start(entry: Entry, stored: Stored, slot: int | None) -> bool:
    """Whether a new timer's first slot is a start of a moment ago, which the old timer has passed."""
    old = entry.definition.recurrence
    if slot is None or old.start is None or old.after(old.start - 1, entry.anchor) != slot:
        return False
    return stored.slot != slot and entry.definition.policy.bound(slot) is not None


def _is_same(declaration: Declaration, stored: Stored) -> bool:
    generation, _, rest = (stored.entry or "").partition("\t")
    anchor, _, text = rest.partition("\t")
    is_sound = len(generation) == 13 and (generation + anchor).isdecimal()
    wanted = declaration.definition.text
    if declaration.definition.recurrence.is_local:
        text = text.rpartition("\t")[0]  # Its zones are not declared.
    if not is_sound or len(text) != len(wanted):
        return False
    return text == wanted or all(
        old == new or (name in ("args", "kwargs") and is_reordered(old, new))
        for name, old, new in zip_longest(Definition._fields, text.split("\t"), wanted.split("\t"))
    )


def _score_under_new_policy(entry: Entry, new: Definition, slot: int | None, now: int) -> str | bool:
    """Return the timer's new score, or False to leave it. A policy can only park or restart a timer."""
    old = entry.definition.policy
    if slot is not None:
        if new.recurrence.is_local and new.policy.enabled and old.max_runs != new.policy.max_runs:
            return slot > now and score_of(now + 1)  # A zone that had made its runs may have more.
        return new.policy.bound(slot) is None and score_of(None)
    if (old.enabled, old.end, old.max_runs) == (new.policy.enabled, new.policy.end, new.policy.max_runs):
        return False
    recurrence = entry.definition.recurrence
    return score_of(new.policy.bound(now if recurrence.custom else recurrence.after(now, entry.anchor)))
