"""A routine's skipped slots, each stretch with the grid and the pauses of its own time."""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from routines.errors import InvalidInput
from routines.model.pauses import PauseSpan, read_spans
from routines.model.records import SkippedSlots
from routines.schedule.local import with_zones
from routines.schedule.recurrence import Recurrence, read_recurrence
from routines.schedule.values import to_datetime
from routines.store import Store


class Stretch(NamedTuple):
    """Consecutive slots that made no job for one reason. Records of 0.1.0 have no `grid` or `pauses`."""

    reason: str
    first: int
    last: int
    slots: int
    detail: str | None
    grid: Recurrence | None
    pauses: list[PauseSpan]
    agent: str | None  # The routine's owner at the time.

    def slot_at(self, moment: int) -> int | None:
        """Return its last slot up to a moment that is not before its first, or None if that is not known."""
        if moment >= self.last:
            return self.last
        if moment == self.first or self.slots == 2:
            return self.first
        return self.grid.latest(moment, self.first) if self.grid else None

    def slots_back(self, first: int, last: int) -> Iterator[int]:
        """Yield its slots from `last` back to `first`. With no grid, only its two ends are known."""
        moment = min(last, self.last)
        while moment >= self.first and (slot := self.slot_at(moment) or self.first) >= max(first, self.first):
            yield slot
            moment = slot - 1

    def since(self, moment: int) -> "Stretch | None":
        """Return its slots from a moment on, if it has any. With no grid, it cannot be cut."""
        if moment > self.last:
            return None
        if moment <= self.first or not self.grid:
            return self
        first = self.grid.after(moment - 1, self.first) or self.last
        return self._replace(first=first, slots=self.grid.count(first, self.last))

    def public(self) -> SkippedSlots:
        first, last = to_datetime(self.first), to_datetime(self.last)
        return SkippedSlots(self.reason, first, last, self.slots, self.detail)


def read_skips(store: Store, routine: str) -> list[Stretch]:
    """Return the stretches, newest first."""
    stretches: list[Stretch] = []
    for record in reversed(store.listing.skips(routine)):
        whole = _stretch(record)
        for part in _on_grid(whole, record["anchor"]) if "anchor" in record else _split_by_pauses(whole):
            if stretches and _is_same_pause(before := stretches[-1], part):
                stretches[-1] = part._replace(first=before.first, slots=before.slots + part.slots)
            else:
                stretches.append(part)
    return stretches[::-1]


def counted_since(store: Store, routine: str, moment: int) -> Iterator[Stretch]:
    """Yield the stretches as the counters have them, newest first. Missed slots are counted all at once."""
    for record in store.listing.skips(routine):
        if record["slots"] and record["last"] >= moment:
            whole = _stretch(record)
            yield whole if whole.reason == "missed" else whole.since(moment) or whole


def _stretch(record: Mapping[str, Any]) -> Stretch:
    try:
        grid = with_zones(read_recurrence(record["grid"]), record.get("zones"))
    except (KeyError, TypeError, ValueError, InvalidInput):
        grid = None
    return Stretch(
        record["reason"],
        record["first"],
        record["last"],
        record["slots"],
        record.get("detail"),
        grid,
        read_spans(record.get("pauses", ())),
        record.get("agent"),
    )


def _on_grid(time: Stretch, anchor: int) -> Iterator[Stretch]:
    """Yield the slots of a time for which the routine was disabled, if it had any."""
    if time.grid and (first := time.grid.after(time.first - 1, anchor)) and first <= time.last:
        last = time.grid.latest(time.last, anchor) or first
        yield time._replace(first=first, last=last, slots=time.grid.count(first, last))


def _split_by_pauses(whole: Stretch) -> Iterator[Stretch]:
    """A beat that returns records all that it missed in one step, as a script cannot work out slots."""
    grid = whole.grid
    if whole.reason != "missed" or not whole.pauses or grid is None:
        yield whole
        return
    edges = [edge for pause in whole.pauses for edge in (pause.since, pause.until) if edge]
    first: int | None = whole.first
    while first is not None and first <= whole.last:
        next_edge = min(edge for edge in (*edges, whole.last + 1) if edge > first)
        last = grid.latest(next_edge - 1, whole.first) or first
        pauses = [pause for pause in whole.pauses if pause.covers(first)]
        part = whole._replace(first=first, last=last, slots=grid.count(first, last), pauses=pauses)
        yield part._replace(reason="paused", detail=pauses[0].note) if pauses else part
        first = grid.after(last, whole.first)


def _is_same_pause(before: Stretch, after: Stretch) -> bool:
    """Whether one stretch goes on where the other ends, under the same pauses."""
    if not (before.pauses and before.grid and after.grid and before.grid.text == after.grid.text):
        return False
    return (
        before.reason == after.reason
        and len(before.pauses) == len(after.pauses)
        and all(map(PauseSpan.is_same, before.pauses, after.pauses))
        and before.grid.after(before.last, before.first) == after.first
    )
