"""Spares the test clock the syncs that could find nothing, of which a day has 1,440 for each source."""

from collections.abc import Collection, Sequence

from routines.model.entry import entry_or_none
from routines.model.names import SOURCE
from routines.store import Store


class IdleSyncs:
    """For one turn of the clock, within which only a job can change what a source yields."""

    def __init__(self, store: Store, sources: Collection[str], end: int) -> None:
        self._store = store
        self._ids = [SOURCE + name for name in sources]
        self._end = end
        self._next_work = 0

    def skip(self, now: int, coming: Sequence[int]) -> list[int]:
        """Move the timers of sources that have just synced up to the next work. Return what is coming."""
        if not self._ids:
            return list(coming)
        timers = self._store.timers
        soonest, _ = self._store.listing.soonest(0, len(self._ids) + 1)
        others = timers.read([id for id in soonest if id not in self._ids])
        syncs = dict(zip(self._ids, timers.read(self._ids), strict=True))
        slots = {id: stored.slot for id, stored in syncs.items() if stored.slot}
        work = [*coming, *(stored.slot for stored in others if stored.slot and stored.slot > now)]
        if slots and (first := min(slots.values())) in work:
            work.remove(first)
        is_quiet, self._next_work = now < self._next_work, min([self._end, *work])
        for id, slot in slots.items() if is_quiet else ():
            entry = entry_or_none(syncs[id].entry)
            if entry and entry.definition.recurrence.latest(now, entry.anchor) == now:
                slots[id] = max(slot, entry.definition.recurrence.latest(self._next_work, entry.anchor) or 0)
                timers.move([(id, syncs[id], slots[id])])
        return [*work, *slots.values()]
