"""Turns other schedulers' entries into routines, or into timers for the entries of `beat_schedule`."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace

from routines.api.pausing import set_pause
from routines.api.saving import store_all
from routines.beat_entries import beat_routine_id
from routines.core import Core
from routines.declarations import routine_declaration
from routines.errors import InvalidInput
from routines.migration.carrying import with_claims
from routines.migration.found import Found, Move
from routines.planning import Declaration, Timer
from routines.schedule.recurrence import Recurrence
from routines.schedule.values import to_datetime
from routines.store.entry import entry_or_none

_STALE = 86_400_000
_PAGE = 1000


@dataclass
class Wanted:
    source: str
    name: str
    declaration: Declaration
    is_paused: bool = False
    note: str | None = None


@dataclass
class Plan:
    wanted: dict[str, Wanted] = field(default_factory=dict)  # By routine id.
    settled: list[Move] = field(default_factory=list)  # Lines that need no write.

    def want(self, wanted: Wanted) -> None:
        first = self.wanted.setdefault(wanted.declaration.id, wanted)
        if first is not wanted:
            reason = f"{first.source} has an entry of this name too, which is used"
            self.settled.append(Move(wanted.source, wanted.name, "skipped", reason=reason))


def plan_entries(core: Core, entries: Iterable[Found]) -> Plan:
    plan, now = Plan(), core.store.link.now()
    code, problems = core.beat_schedule
    # Where sources share a name, the one that ran it last is the one that was in use.
    for found in sorted(entries, key=lambda found: -(found.last_run or now)):
        id = beat_routine_id(found.name)
        try:
            if id in code:
                timer = _handed_over(code[id].definition.recurrence, found.last_run, now)
                declaration = Declaration(id, code[id].definition, timer=timer)
            elif id in problems:
                raise InvalidInput(problems[id])
            elif found.needless or found.name == "celery.backend_cleanup":
                reason = found.needless or "it is added where the result backend needs it"
                plan.settled.append(Move(found.source, found.name, "skipped", reason=reason))
                continue
            else:
                declaration = _own_routine(core, found, now)
        except InvalidInput as error:
            plan.settled.append(Move(found.source, found.name, "left", reason=str(error)))
        else:
            is_paused = not found.enabled and declaration.definition.policy.enabled
            plan.want(Wanted(found.source, found.name, declaration, is_paused))
    return plan


def carry_out(core: Core, plan: Plan, *, dry_run: bool) -> list[Move]:
    moves, wanted = list(plan.settled), list(plan.wanted.values())
    for start in range(0, len(wanted), _PAGE):
        moves += _carry_page(core, wanted[start : start + _PAGE], dry_run)
    return sorted(moves, key=lambda move: (move.source, move.name))


def _carry_page(core: Core, page: Sequence[Wanted], dry_run: bool) -> list[Move]:
    ids = [wanted.declaration.id for wanted in page]
    stored_rows, veterans = core.store.timers.read(ids), core.store.moving.have_had_slots(ids)
    declarations = with_claims(core, [wanted.declaration for wanted in page])
    moves, writes = [], []
    for wanted, declaration, stored in zip(page, declarations, stored_rows, strict=True):
        entry, id, timer = entry_or_none(stored.entry), declaration.id, declaration.timer
        move = Move(wanted.source, wanted.name, "unchanged", id, reason=wanted.note)
        is_new_timer = not entry or bool(timer and timer.replaces)
        is_changed = entry and entry.definition.text != declaration.definition.text
        if entry and is_changed and not declaration.flow and not (declaration.is_code and is_new_timer):
            moves.append(replace(move, outcome="skipped", reason="a routine with this id is here, and stays"))
            continue
        pause = core.store.listing.standings([(id, "")])[0].pauses if wanted.is_paused else {}
        if wanted.is_paused and (is_new_timer or id not in veterans) and "routine" not in pause:
            move = replace(move, reason="paused, as it was disabled")
            if not dry_run:  # First, so that it cannot run in between.
                set_pause(core, routine=id, paused=True, note=f"disabled in {wanted.source}")
        slot = timer.slot if timer and (is_new_timer or is_changed) else stored.slot
        is_shown = not wanted.is_paused and not declaration.definition.recurrence.custom
        if is_shown and (slot := declaration.definition.policy.bound(slot)) is not None:
            move = replace(move, next_run=to_datetime(slot))
        writes.append((move, declaration))
    outcomes = store_all(core, [declaration for _, declaration in writes], dry_run=dry_run)
    for (move, declaration), outcome in zip(writes, outcomes, strict=True):
        is_adopted = declaration.is_code and outcome != "unchanged"
        moves.append(replace(move, outcome="adopted" if is_adopted else outcome))
    return moves


def _own_routine(core: Core, found: Found, now: int) -> Declaration:
    if found.problem:
        raise InvalidInput(found.problem)
    options = found.spec["options"]
    if isinstance(headers := options.get("headers", {}), dict) and found.source == "RedBeat":
        options = options | {"headers": headers | {"celery_beat_task": True}}
    spec = found.spec | {"id": found.name, "overlap": "allow", "options": options}
    declaration = routine_declaration(core, spec)
    recurrence = declaration.definition.recurrence
    if recurrence.at is not None:
        return declaration._replace(timer=Timer(recurrence.at))
    timer = _timer(recurrence, found.last_run, now)
    if (found.last_run or 0) > now and timer.slot and recurrence.start is None:
        # A last run in the future is how the others put off a first run.
        declaration = routine_declaration(core, spec | {"start": timer.slot / 1000})
    return declaration._replace(timer=timer)


def _timer(recurrence: Recurrence, last_run: int | None, now: int) -> Timer:
    if last_run is None and recurrence.every:
        return Timer(now)
    return Timer.after_run(recurrence, now if last_run is None else last_run)


def _handed_over(recurrence: Recurrence, last_run: int | None, now: int) -> Timer:
    """A source that fell out of use long ago gives its phase, but starts no run to catch up."""
    timer = _timer(recurrence, last_run and min(last_run, now), now)
    slot = timer.slot
    if slot is not None and now - slot > _STALE and (recurrence.after(slot, slot) or now) < now:
        return Timer(recurrence.after(now, slot))
    return timer
