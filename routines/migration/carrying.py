"""Plans routines that bring a timer from elsewhere, for migration and import alike."""

from collections.abc import Sequence

from routines.core import Core
from routines.planning import Declaration
from routines.store.entry import entry_or_none

_PAGE = 1000


def with_claims(core: Core, declarations: Sequence[Declaration]) -> list[Declaration]:
    """Let each timer replace a stored one that has not reached a slot here, as after a first boot.

    One that has stays: moving it back would run a slot again.
    """
    claimed = list(declarations)
    for start in range(0, len(claimed), _PAGE):
        page = claimed[start : start + _PAGE]
        differing = {
            d.id: position
            for position, (d, stored) in enumerate(
                zip(page, core.store.timers.read([d.id for d in page]), strict=True), start
            )
            if d.timer
            and (entry := entry_or_none(stored.entry))
            and entry.definition.recurrence.text == d.definition.recurrence.text
            and _moves(d, entry.anchor, stored.slot)
        }
        for id in differing.keys() - core.store.moving.have_had_slots(list(differing)):
            declaration = claimed[differing[id]]
            assert declaration.timer
            claimed[differing[id]] = declaration._replace(timer=declaration.timer._replace(replaces=True))
    return claimed


def _moves(declaration: Declaration, anchor: int, slot: int | None) -> bool:
    (recurrence, policy, *_), timer = declaration.definition, declaration.timer
    assert timer
    if recurrence.custom:
        return (timer.anchor or timer.slot) != anchor
    if timer.slot is None:
        return bool(recurrence.every and timer.anchor and (timer.anchor - anchor) % recurrence.every)
    return policy.bound(timer.slot) != slot
