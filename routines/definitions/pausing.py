"""The pause of a routine, an agent or everything."""

from routines.model.actor import current_actor
from routines.model.checks import check_text
from routines.model.records import Pause
from routines.store import Store
from routines.store.listing import pause_scope


def read_pause(store: Store, *, routine: str | None = None, agent: str | None = None) -> Pause | None:
    """Return the routine's or the agent's own pause or, with neither, that of everything."""
    pauses = store.listing.pauses([pause_scope(routine, agent)])
    scope = "routine" if routine else "agent" if agent else "all"
    return next((Pause.read(scope, pause) for pause in pauses.values()), None)


def set_pause(
    store: Store,
    *,
    paused: bool,
    routine: str | None = None,
    agent: str | None = None,
    note: str | None = None,
) -> bool:
    scope, listing = pause_scope(routine, agent), store.listing
    note = None if note is None else check_text("note", note) or None
    changed = (
        listing.pause(scope, note=note, by=current_actor()) if paused else listing.pause(scope, lift=True)
    )
    if changed:
        store.history.note_change(
            "pause" if paused else "resume", routine or (f"agent {agent}" if agent else "everything"), note
        )
    return changed
