"""Slots that follow a zone's wall clock. Moments and wall times are milliseconds since 1970.

The daylight-saving rule is that of Debian's cron. A job at fixed times runs once for each: at the end of
the gap if the time does not exist, and at its first occurrence if it repeats. Any other job runs whenever
the clock shows a matching time.
"""

from abc import ABC, abstractmethod
from bisect import bisect_left, bisect_right
from calendar import monthrange
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

from routines.schedule.values import LAST_MOMENT, to_datetime
from routines.schedule.zones import DAY, LONGEST_SHIFT, Span, span_at, zone_name

FIRST_MOMENT = -25_567 * DAY  # The start of 1900.


class Month(NamedTuple):
    """The wall times from `start` up to `end`. `weekday` is that of the first day, and Monday is 0."""

    start: int
    end: int
    year: int
    number: int
    weekday: int
    length: int


class WallClock(ABC):
    """Turns the days and times of day that a subclass names into moments in a zone."""

    # The wall times that may match.
    _earliest = FIRST_MOMENT
    _latest = LAST_MOMENT + DAY

    def __init__(self, zone: str, is_fixed: bool) -> None:
        self.zone = zone_name(zone)
        self._is_fixed = is_fixed

    @abstractmethod
    def describe(self) -> str:
        """Return English such as "at 09:00, Monday through Friday (Asia/Tokyo)"."""

    @abstractmethod
    def _days_in(self, month: Month) -> Sequence[int]:
        """Return the month's matching days in order, counted from 0."""

    @abstractmethod
    def _times_on(self, midnight: int) -> Sequence[int]:
        """Return a matching day's times in order, counted from its midnight."""

    def after(self, moment: int) -> int | None:
        """Return the first slot strictly later than the moment, or None if none precedes the year 2200."""
        moment = max(moment + 1, FIRST_MOMENT)
        while moment < LAST_MOMENT:
            span = span_at(self.zone, moment)
            slot = _moment_of(self._next(self._first_wall(span, moment)), span)
            if slot < span.end:
                return slot if slot < LAST_MOMENT else None
            # A clock change close ahead may bring back wall times that this search began after.
            moment = span.end if span.end - moment < LONGEST_SHIFT else max(span.end, slot - LONGEST_SHIFT)
        return None

    def latest(self, moment: int) -> int | None:
        """Return the last slot at or before the moment."""
        moment = min(moment, LAST_MOMENT - 1)
        while moment >= FIRST_MOMENT:
            span = span_at(self.zone, moment)
            wall = self._previous(moment + span.offset)
            if wall >= self._first_wall(span, span.start):
                return _moment_of(wall, span)
            is_near = moment - span.start < LONGEST_SHIFT
            moment = span.start - 1 if is_near else min(span.start - 1, wall + LONGEST_SHIFT)
        return None

    def count(self, first: int, last: int) -> int:
        """Return the number of slots from `first` to `last`, both included."""
        first, last = max(first, FIRST_MOMENT), min(last, LAST_MOMENT - 1)
        total = 0
        while first <= last:
            span = span_at(self.zone, first)
            low, stop = self._first_wall(span, first), min(last + 1, span.end) + span.offset
            # All the wall times before this one fall on the span's first moment, and make one slot.
            distinct = max(low, span.start + span.offset + 1)
            total += bool(self._count(low, distinct)) + self._count(distinct, stop)
            first = span.end
        return total

    def wall_of(self, slot: int) -> int:
        """Return the wall time that a slot stands for. At the end of a gap, that may lie within the gap."""
        span = span_at(self.zone, slot)
        wall = slot + span.offset
        return max(self._previous(wall), min(span.unreached, wall)) if slot == span.start else wall

    def _first_wall(self, span: Span, moment: int) -> int:
        """Return the first wall time that may run in this span at the moment or later.

        This is the daylight-saving rule. A fixed-time job takes up the wall clock where it left off, so it
        is owed the times in a gap and has already had those that repeat.
        """
        wall = moment + span.offset
        return span.unreached if self._is_fixed and (moment == span.start or wall < span.unreached) else wall

    # The rest knows no zones: it reads a wall clock that never changes.

    def _next(self, wall: int) -> int:
        wall = max(wall, self._earliest)
        while wall <= self._latest:
            month = month_of(wall // DAY)
            days = self._days_in(month)
            for day in days[bisect_left(days, (wall - month.start) // DAY) :]:
                times = self._times_on(midnight := month.start + day * DAY)
                place = bisect_left(times, wall - midnight)
                if place < len(times) and midnight + times[place] <= self._latest:
                    return midnight + times[place]
            wall = month.end
        return 2 * LAST_MOMENT

    def _previous(self, wall: int) -> int:
        wall = min(wall, self._latest)
        while wall >= self._earliest:
            month = month_of(wall // DAY)
            days = self._days_in(month)
            for day in reversed(days[: bisect_right(days, (wall - month.start) // DAY)]):
                times = self._times_on(midnight := month.start + day * DAY)
                place = bisect_right(times, wall - midnight)
                if place and midnight + times[place - 1] >= self._earliest:
                    return midnight + times[place - 1]
            wall = month.start - 1
        return 2 * FIRST_MOMENT

    def _count(self, wall: int, stop: int) -> int:
        wall, stop, total = max(wall, self._earliest), min(stop, self._latest + 1), 0
        while wall < stop:
            month = month_of(wall // DAY)
            for day in self._days_in(month):
                if wall - DAY < (midnight := month.start + day * DAY) < stop:
                    times = self._times_on(midnight)
                    total += bisect_left(times, stop - midnight) - bisect_left(times, wall - midnight)
            wall = month.end
        return total


@lru_cache(maxsize=4096)
def month_of(day: int) -> Month:
    """Return the month that holds a day, counted from 1970-01-01."""
    date = to_datetime(day * DAY)
    weekday, length = monthrange(date.year, date.month)
    start = (day - date.day + 1) * DAY
    return Month(start, start + length * DAY, date.year, date.month, weekday, length)


def _moment_of(wall: int, span: Span) -> int:
    """Return when a wall time runs. One that the clock skipped runs as the gap ends."""
    return max(wall - span.offset, span.start)
