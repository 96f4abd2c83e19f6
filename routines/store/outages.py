"""When Redis was away, and up to when a store that it lost was in use."""

from typing import NamedTuple

from routines.store.link import read_object
from routines.store.scripts import StorePart, script


class Outage(NamedTuple):
    first: int
    last: int


class Loss(NamedTuple):
    used_until: int  # No later slot was claimed in the lost store.
    found_at: int
    have_hooks_run: bool
    are_deadlines_back: bool


class Outages(StorePart):
    @script("note_outage")
    def note(self, length: int) -> None:
        """Note that Redis could not be used for so long, until now."""

    def all(self) -> list[Outage]:
        records = map(read_object, self._link.call("LRANGE", "outages", 0, -1))
        return [Outage(**record) for record in records if record]

    @script("note_loss")
    def note_loss(self, used_until: int) -> None:
        """Of all who know of the lost store, the latest moment counts."""

    def loss(self) -> Loss | None:
        """Return the loss of data with which this store began, if it did."""
        fields = "lost", "epoch", "lost_used_until", "hooks_ran", "deadlines_back"
        lost, epoch, used_until, hooks_ran, deadlines_back = self._link.call("HMGET", "meta", *fields)
        if lost is None:
            return None
        found_at = int(epoch or self._link.now())
        used_until = min(int(used_until or found_at), found_at)
        return Loss(used_until, found_at, bool(hooks_ran), bool(deadlines_back))

    def note_hooks_ran(self) -> None:
        self._link.call("HSET", "meta", "hooks_ran", 1)

    def note_deadlines_back(self) -> None:
        self._link.call("HSET", "meta", "deadlines_back", 1)
