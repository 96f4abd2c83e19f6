"""Turns other schedulers' entries into routines, or into timers for the entries of `beat_schedule`."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace

from routines.definitions.beat_entries import beat_routine_id, starting_deadline
from routines.definitions.carrying import with_replacing_timers
from routines.definitions.catalog import Catalog
from routines.definitions.declarations import routine_declaration
from routines.definitions.pausing import set_pause
from routines.definitions.planner import Declaration, Planner, Timer
from routines.definitions.saving import store_all
from routines.errors import InvalidInput, NotAllowed
from routines.importers.found import Found, Move
from routines.model.batches import batched
from routines.model.entry import entry_or_none
from routines.model.names import kind_of
from routines.schedule.recurrence import Recurrence
from routines.schedule.slots import first_timer
from routines.schedule.values import to_datetime
from routines.store import Store
from routines.store.timers import Stored

_STALE = 86_400_000
_PAGE = 1000
_TAKEN = "another routine has this id, and stays"


@dataclass
class Wanted:
    source: str
    name: str
    declaration: Declaration
    is_paused: bool = False
    last_run: int | None = None
    note: str | None = None


@dataclass
class Plan:
    wanted: dict[str, Wanted] = field(default_factory=dict)  # By routine id.
    settled: list[Move] = field(default_factory=list)  # Those that need no write.

    def want(self, wanted: Wanted) -> None:
        first = self.wanted.setdefault(wanted.declaration.id, wanted)
        if first is wanted:
            return
        if first.source == wanted.source:
            outcome, reason = "left", f"id: given twice, and {first.name!r} is used"
        else:
            outcome, reason = "skipped", f"{first.source} has an entry of this name too, which is used"
        self.settled.append(Move(wanted.source, wanted.name, outcome, reason=reason))


def plan_entries(store: Store, catalog: Catalog, entries: Iterable[Found]) -> Plan:
    plan, now = Plan(), store.link.now()
    code, problems = catalog.beat_schedule
    left = []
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
                declaration = _own_routine(catalog, found, now)
        except NotAllowed:
            reason = f"its task is not allowed; call rt.allow({found.spec['task']!r})"
            left.append(Move(found.source, found.name, "left", reason=reason))
        except InvalidInput as error:
            left.append(Move(found.source, found.name, "left", reason=str(error)))
        else:
            is_paused = not found.enabled and declaration.definition.policy.enabled
            plan.want(Wanted(found.source, found.name, declaration, is_paused, found.last_run))
    # An entry that the application has since registered for itself is no longer left behind.
    for move, stored in zip(left, store.timers.read([move.name for move in left]), strict=True):
        is_registered = stored.entry and kind_of(move.name) == "task"
        plan.settled.append(replace(move, outcome="skipped", reason=_TAKEN) if is_registered else move)
    return plan


def carry_out(store: Store, planner: Planner, plan: Plan, *, dry_run: bool) -> list[Move]:
    moves, wanted = list(plan.settled), list(plan.wanted.values())
    for page in batched(wanted, _PAGE):
        moves += _carry_page(store, planner, page, dry_run)
    return sorted(moves, key=lambda move: (move.source, move.name))


def _carry_page(store: Store, planner: Planner, page: Sequence[Wanted], dry_run: bool) -> list[Move]:
    ids, now = [wanted.declaration.id for wanted in page], store.link.now()
    stored_rows = store.timers.read(ids)
    last_runs = {w.declaration.id: w.last_run for w in page if w.last_run and w.last_run <= now}
    declarations = with_replacing_timers(store, [wanted.declaration for wanted in page], last_runs)
    to_pause = _still_to_pause(store, [wanted.declaration.id for wanted in page if wanted.is_paused])
    moves, writes = [], []
    for wanted, declaration, stored in zip(page, declarations, stored_rows, strict=True):
        move = Move(wanted.source, wanted.name, "skipped", declaration.id, reason=wanted.note)
        if _is_taken(declaration, stored):
            moves.append(replace(move, reason=_TAKEN))
            continue
        if declaration.id in to_pause:
            move = replace(move, reason="paused, as it was disabled")
            if not dry_run:  # First, so that it cannot run in between.
                set_pause(store, routine=declaration.id, paused=True, note=f"disabled in {wanted.source}")
        if not wanted.is_paused and (slot := _next_slot(declaration, stored, now)) is not None:
            move = replace(move, next_run=to_datetime(slot))
        writes.append((move, declaration))
    outcomes = store_all(store, planner, [declaration for _, declaration in writes], dry_run=dry_run)
    for (move, declaration), outcome in zip(writes, outcomes, strict=True):
        is_adopted = declaration.is_code and outcome != "unchanged"
        moves.append(replace(move, outcome="adopted" if is_adopted else outcome))
    return moves


def _still_to_pause(store: Store, ids: Sequence[str]) -> set[str]:
    """Leave out those that an operator has paused or resumed, or that have had slots here."""
    standings = zip(ids, store.listing.standings([(id, "") for id in ids]), strict=True)
    untouched = {id for id, standing in standings if "routine" not in standing.pauses}
    return untouched - store.moving.have_had_slots(ids)


def _is_taken(declaration: Declaration, stored: Stored) -> bool:
    entry, timer = entry_or_none(stored.entry), declaration.timer
    if not entry or declaration.flow or (declaration.is_code and timer and timer.replaces):
        return False
    return entry.definition.text != declaration.definition.text


def _next_slot(declaration: Declaration, stored: Stored, now: int) -> int | None:
    entry, timer = entry_or_none(stored.entry), declaration.timer
    recurrence, policy = declaration.definition[:2]
    if recurrence.custom:
        return None
    if entry and entry.definition.recurrence.text == recurrence.text and not (timer and timer.replaces):
        return policy.bound(stored.slot)
    return policy.bound(
        timer.slot if timer else first_timer(declaration.id, recurrence, now, stagger=True)[1]
    )


def _own_routine(catalog: Catalog, found: Found, now: int) -> Declaration:
    if found.problem:
        raise InvalidInput(found.problem)
    spec = found.spec | {"id": found.name, "overlap": "allow"}
    if spec.get("cron"):
        spec = starting_deadline(catalog.app) | spec
    declaration = routine_declaration(catalog, spec)
    recurrence = declaration.definition.recurrence
    if recurrence.at is not None:
        return declaration._replace(timer=Timer(recurrence.at))
    timer = _timer(recurrence, found.last_run, now)
    if (found.last_run or 0) > now and timer.slot and recurrence.start is None:
        # A last run in the future is how the others put off a first run.
        declaration = routine_declaration(catalog, spec | {"start": timer.slot / 1000})
    return declaration._replace(timer=timer)


def _timer(recurrence: Recurrence, last_run: int | None, now: int) -> Timer:
    if not last_run and recurrence.every:
        return Timer(now)
    if last_run == 0:
        # A custom schedule's timer is its last run, where 0 would count as none.
        return Timer(1 if recurrence.custom else recurrence.latest(now, 0) or recurrence.after(now, 0))
    return Timer.after_run(recurrence, now if last_run is None else last_run)


def _handed_over(recurrence: Recurrence, last_run: int | None, now: int) -> Timer:
    """A source that fell out of use long ago gives its phase, but starts no run to catch up."""
    timer = _timer(recurrence, last_run and min(last_run, now), now)
    slot = timer.slot
    if slot is not None and now - slot > _STALE and (recurrence.after(slot, slot) or now) < now:
        return Timer(recurrence.after(now, slot))
    return timer
