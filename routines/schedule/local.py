"""Local time: one recurrence over the zones of all agents, and which of its slots are one agent's."""

from collections.abc import Iterator, Mapping, Sequence
from copy import copy
from functools import lru_cache
from itertools import pairwise
from typing import NamedTuple, Self

import orjson

from routines.schedule.recurrence import Recurrence
from routines.schedule.zones import LONGEST_SHIFT, from_wall, span_at, to_wall

_MOST_WALKED = 400
UNKNOWN_ZONE = "?"  # Stands for the zones that an agent had before those that the store keeps.


class LocalRecurrence(Recurrence):
    """A recurrence's slots in its own zone and in each that an agent has. `text` does not name the zones.

    `runs` is how much of `max_runs` each zone has used, and `zones_text` is that as it is stored.
    """

    __slots__ = ("_left", "_since", "parts", "runs", "zones_text")

    def __init__(self, recurrence: Recurrence, zones_text: str) -> None:
        for name in Recurrence.__slots__:
            setattr(self, name, getattr(recurrence, name))
        self.zones_text = zones_text
        self.runs: Mapping[str, int] = {str(recurrence.zone): 0, **orjson.loads(zones_text)}
        if any(type(count) is not int for count in self.runs.values()):
            raise ValueError(f"not counts of runs: {zones_text}")
        self.parts = {zone: recurrence.in_zone(zone) for zone in sorted(self.runs)}
        self._left: dict[str, int] = {}
        self._since = 0

    def in_zone(self, name: str) -> Recurrence:
        return self.parts[str(self.zone)].in_zone(name)

    def remaining(self, timer: int, max_runs: int | None, zone: str | None = None) -> Self:
        """Return it, or one zone of it, with only the slots after `timer` that `max_runs` leaves."""
        rest = copy(self)
        rest.parts = {zone: self.in_zone(zone)} if zone else self.parts
        if max_runs:
            rest._since, rest._left = timer, {zone: max_runs - self.runs.get(zone, 0) for zone in rest.parts}
        return rest

    def zones_at(self, slot: int) -> list[str]:
        """Return the zones whose slot this is."""
        return [zone for zone, found in self._slots_after(slot - 1) if found == slot]

    def after(self, moment: int, anchor: int) -> int | None:
        return min((slot for _, slot in self._slots_after(moment)), default=None)

    def latest(self, moment: int, anchor: int) -> int | None:
        slots = (part.latest(moment, anchor) for part in self.parts.values())
        return max((slot for slot in slots if slot is not None), default=None)

    def count(self, first: int, last: int) -> int:
        """Zones that share a moment count once. Past 400 slots, only the zone with the most is counted."""
        slot = self.after(first - 1, 0)
        for walked in range(_MOST_WALKED):
            if slot is None or slot > last:
                return walked
            slot = self.after(slot, 0)
        return _MOST_WALKED + max(part.count(slot, last) if slot else 0 for part in self.parts.values())

    def _slots_after(self, moment: int) -> Iterator[tuple[str, int]]:
        for zone, part in self.parts.items():
            slot = part.after(moment, 0)
            if slot is not None and not (
                self._left and part.count(max(self._since, part.start or 0), slot) > self._left[zone]
            ):
                yield zone, slot


@lru_cache(maxsize=256)
def with_zones(recurrence: Recurrence, zones_text: str | None) -> Recurrence:
    """Return a local recurrence over the stored zones. Raises ValueError or TypeError if they are damaged."""
    return LocalRecurrence(recurrence, zones_text or "{}") if recurrence.is_local else recurrence


def next_slot(recurrence: Recurrence, timer: int | None, max_runs: int | None) -> int | None:
    """Return a timer's next slot. A local timer may stand earlier, so that a beat looks at a new zone."""
    if timer is None or not isinstance(recurrence, LocalRecurrence):
        return timer
    return recurrence.remaining(timer, max_runs).after(timer - 1, 0)


class Stay(NamedTuple):
    """An agent's zone, for the slots after `since`. An empty name means that it has none."""

    since: int
    zone: str


def read_stays(text: str | None) -> list[Stay]:
    """Read an agent's zones, oldest first, as `shared/zones.lua` writes them."""
    pairs = (stay.partition(" ") for stay in (text or "").split("\t"))
    return [Stay(int(since), zone) for since, _, zone in pairs if since.isdecimal()] or [Stay(0, "")]


def zone_at(stays: Sequence[Stay], slot: int) -> str:
    """Return the zone that an agent had at a slot, so that it does not matter how late the slot is run."""
    return next((stay for stay in reversed(stays) if stay.since < slot), stays[0]).zone


def earlier_zone(recurrence: Recurrence, stays: Sequence[Stay], slot: int, began: int) -> str | None:
    """Return the zone in which the agent has already had this slot's local date and time, if there is one.

    The routine had no slot up to `began`.
    """
    own = str(recurrence.zone)
    zone = zone_at(stays, slot) or own
    for (since, before), (until, _) in pairwise(stays):
        if not until < slot <= until + LONGEST_SHIFT or (before := before or own) == zone:
            continue
        if before == UNKNOWN_ZONE:
            return "an earlier zone"
        here, there = recurrence.in_zone(zone).calendar, recurrence.in_zone(before)
        wall = here.wall_of(slot) if here else to_wall(zone, slot)
        again = wall - span_at(before, until).offset  # Its second reading, if the clock there went back.
        moments = {from_wall(before, wall), *([again] if to_wall(before, again) == wall else [])}
        if any(
            max(since, began) < moment <= until and there.latest(moment, 0) == moment for moment in moments
        ):
            return before
    return None
