"""The pause of a routine, an agent or everything."""

from routines.checks import check_text
from routines.core import Core
from routines.store.listing import pause_scope


def set_pause(
    core: Core, *, paused: bool, routine: str | None = None, agent: str | None = None, note: str | None = None
) -> bool:
    scope, listing = pause_scope(routine, agent), core.store.listing
    note = None if note is None else check_text("note", note) or None
    changed = listing.pause(scope, note=note, by=core.actor) if paused else listing.resume(scope)
    if changed:
        core.note_change(
            "pause" if paused else "resume", routine or (f"agent {agent}" if agent else "everything"), note
        )
    return changed
