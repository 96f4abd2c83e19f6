"""Spares the test clock paused routines' slots, and the syncs that could find nothing.

A day has 1,440 syncs for each source.
"""

from collections.abc import Collection, Sequence
from itertools import count

from routines.model.entry import entry_or_none
from routines.model.names import SOURCE
from routines.store import Store
from routines.store.listing import pause_scope

_PAGE = 20


class IdleSyncs:
    """For one turn of the clock, within which only a job can change what a source yields or lift a pause."""

    def __init__(self, store: Store, sources: Collection[str], end: int) -> None:
        self._store = store
        self._ids = [SOURCE + name for name in sources]
        self._end = end
        self._next_work = 0

    def skip(self, now: int, coming: Sequence[int]) -> list[int]:
        """Move the timers of sources that have just synced up to the next work. Return what is coming."""
        timers, pauses = self._store.timers, self._store.listing.pauses()
        if not self._ids and not pauses:
            return list(coming)
        syncs = dict(zip(self._ids, timers.read(self._ids), strict=True))
        slots = {id: stored.slot for id, stored in syncs.items() if stored.slot}
        work = [*coming, *self._next_live_slot(now, pauses)]
        if (first := self._store.listing.next_slot(now)) and first in coming:
            work.remove(first)  # Whose it is has been judged above.
        is_quiet, self._next_work = now < self._next_work, min([self._end, *work])
        for id, slot in slots.items() if is_quiet else ():
            entry = entry_or_none(syncs[id].entry)
            if entry and entry.definition.recurrence.latest(now, entry.anchor) == now:
                slots[id] = max(slot, entry.definition.recurrence.latest(self._next_work, entry.anchor) or 0)
                timers.move([(id, syncs[id], slots[id])])
        return [*work, *(slot for id, slot in slots.items() if not _is_paused(id, "", pauses))]

    def _next_live_slot(self, now: int, pauses: Collection[str]) -> list[int]:
        """Return the next slot that is no sync's, nor that of a paused routine with no deadline."""
        for offset in count(0, _PAGE):
            ids, _ = self._store.listing.soonest(offset, _PAGE)
            for id, stored in zip(ids, self._store.timers.read(ids), strict=True):
                if stored.slot is None:
                    return []
                agent = entry.definition.agent if (entry := entry_or_none(stored.entry)) else ""
                is_live = not _is_paused(id, agent, pauses) or (entry and entry.definition.policy.deadline)
                if stored.slot > now and id not in self._ids and is_live:
                    return [stored.slot]
            if not ids:
                break
        return []


def _is_paused(id: str, agent: str, pauses: Collection[str]) -> bool:
    return any(scope in pauses for scope in (pause_scope(), pause_scope(id), pause_scope(agent=agent)))
