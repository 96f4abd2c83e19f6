"""Refuses an edit that the source which owns its target would undo."""

from collections.abc import Sequence

from routines.errors import Conflict
from routines.store import Store
from routines.store.sources import Owned, Owner


def refusal(id: str, owner: Owner) -> Conflict:
    return Conflict(
        f"id: {id!r} belongs to the source {owner.source!r}, which would undo this; "
        f"change it in {owner.edit_at}, or pause it"
    )


def refuse_owned(store: Store, of: Owned, ids: Sequence[str]) -> None:
    for id, owner in store.sources.owners(of, ids).items():
        raise refusal(id, owner)


def delete_routine(store: Store, id: str) -> bool:
    """Delete a routine that no source owns, and return whether it existed."""
    refuse_owned(store, "routines", [id])
    if removed := bool(store.timers.remove([id])):
        store.history.note_change("routine deleted", id)
    return removed
