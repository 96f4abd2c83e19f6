"""Plans routines that bring a timer from elsewhere, for migration and import alike."""

from collections.abc import Mapping, Sequence

from routines.definitions.planner import Declaration
from routines.model.batches import batched
from routines.model.entry import entry_or_none
from routines.store import Store

_PAGE = 1000


def with_replacing_timers(
    store: Store, declarations: Sequence[Declaration], last_runs: Mapping[str, int]
) -> list[Declaration]:
    """Let each timer replace a stored one that has not reached a slot here, as after a first boot.

    One that has stays, since moving it back would run a slot again. It only moves on, past a slot that
    the other scheduler's `last_runs` show it has run, as after going back for a while.
    """
    planned: list[Declaration] = []
    for page in batched(declarations, _PAGE):
        stored_slots = {
            d.id: stored.slot
            for d, stored in zip(page, store.timers.read([d.id for d in page]), strict=True)
            if d.timer
            and (entry := entry_or_none(stored.entry))
            and entry.definition.recurrence.text == d.definition.recurrence.text
            and _moves(d, entry.anchor, stored.slot)
        }
        behind = {id for id, slot in stored_slots.items() if slot and slot <= last_runs.get(id, 0)}
        staying = store.moving.have_had_slots(list(stored_slots)) - behind
        planned += [
            d._replace(timer=d.timer._replace(replaces=True))
            if d.timer and d.id in stored_slots and d.id not in staying
            else d
            for d in page
        ]
    return planned


def _moves(declaration: Declaration, anchor: int, slot: int | None) -> bool:
    (recurrence, policy, *_), timer = declaration.definition, declaration.timer
    assert timer
    if recurrence.custom:
        return (timer.anchor or timer.slot) != anchor
    if timer.slot is None:
        return bool(recurrence.every and timer.anchor and (timer.anchor - anchor) % recurrence.every)
    return policy.bound(timer.slot) != slot
