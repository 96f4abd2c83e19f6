"""The slots of a cron expression in a time zone. Moments are milliseconds since the epoch.

The daylight-saving rule is that of Debian's cron. A job at fixed times runs once for each: at the end of
the gap if the time does not exist, and at its first occurrence if it repeats. A job whose minute or hour
starts with `*` runs whenever the clock shows a matching time.
"""

from datetime import UTC, datetime

from routines.schedule.cron_days import count_days, next_day, previous_day
from routines.schedule.cron_english import in_english
from routines.schedule.cron_fields import HOUR, MINUTE, matching_days
from routines.schedule.cron_syntax import from_crontab, normalise, wrong_shape
from routines.schedule.zones import DAY, LONGEST_SHIFT, Span, span_at, zone_name

__all__ = ["Cron", "from_crontab", "normalise"]

_MINUTE = 60_000
_MINUTES_A_DAY = 1440
# Slots lie in the years 2 to 9998, which keeps every wall time within what datetime can hold.
_BEGINNING = int(datetime(2, 1, 1, tzinfo=UTC).timestamp()) * 1000
_END = int(datetime(9999, 1, 1, tzinfo=UTC).timestamp()) * 1000
# A wildcard job whose times all lie in a yearly gap never runs. Zones follow one rule from 2100 on, and
# every kind of year comes round within 40 years, so a search may stop 50 years past that.
_RULES_SETTLED = int(datetime(2100, 1, 1, tzinfo=UTC).timestamp()) * 1000
_LONGEST_WAIT = 50 * 366 * DAY


class Cron:
    """A normalised expression in a zone. With `both_days`, day of month and weekday must both match."""

    __slots__ = ("_days", "_fixed", "_times", "both_days", "expression", "zone")

    def __init__(self, expression: str, zone: str, both_days: bool = False) -> None:
        fields = expression.split()
        if len(fields) != 5:
            raise wrong_shape(fields)
        minute, hour, day, month, weekday = fields
        self.expression = expression
        self.zone = zone_name(zone)
        self.both_days = both_days
        self._times = MINUTE.matches(minute) * HOUR.matches(hour)  # A bit for each minute of the day.
        self._days = matching_days(day, month, weekday, both_days)
        self._fixed = minute[0] != "*" and hour[0] != "*"

    def __repr__(self) -> str:
        return f"Cron({self.expression!r}, {self.zone!r}, both_days={self.both_days})"

    def after(self, moment: int) -> int | None:
        """Return the first slot strictly later than the moment, or None if none precedes the year 9999."""
        moment = moment + 1 if moment >= _BEGINNING else _BEGINNING
        horizon = min(_END, max(moment, _RULES_SETTLED) + _LONGEST_WAIT)
        while moment < horizon and self._days:
            span = span_at(self.zone, moment)
            slot = _moment_of(self._next_minute(self._first_minute(span, moment)), span)
            if slot < span.end:
                return slot if slot < _END else None
            # A clock change close ahead may bring back wall times that this search began after.
            moment = span.end if span.end - moment < LONGEST_SHIFT else max(span.end, slot - LONGEST_SHIFT)
        return None

    def latest(self, moment: int) -> int | None:
        """Return the last slot at or before the moment."""
        moment = min(moment, _END - 1)
        while moment >= _BEGINNING and self._days:
            span = span_at(self.zone, moment)
            minute = self._previous_minute((moment + span.offset) // _MINUTE)
            if minute >= self._first_minute(span, span.start):
                slot = _moment_of(minute, span)
                return slot if slot >= _BEGINNING else None
            moment = span.start - 1
        return None

    def count(self, first: int, last: int) -> int:
        """Return the number of slots from `first` to `last`, both included."""
        first, last = max(first, _BEGINNING), min(last, _END - 1)
        total = 0
        while first <= last:
            span = span_at(self.zone, first)
            low = self._first_minute(span, first)
            stop = (min(last, span.end - 1) + span.offset) // _MINUTE + 1
            # All the minutes before this one fall on the span's first moment, and make one slot.
            distinct = max(low, (span.start + span.offset) // _MINUTE + 1)
            total += bool(self._count_minutes(low, distinct)) + self._count_minutes(distinct, stop)
            first = span.end
        return total

    def describe(self) -> str:
        """Return English such as "at 09:00, Monday through Friday (Asia/Tokyo)"."""
        return f"{in_english(self.expression, self.both_days)} ({self.zone})"

    def _first_minute(self, span: Span, moment: int) -> int:
        """Return the first wall minute that may run in this span at the moment or later.

        This is the daylight-saving rule. A fixed-time job takes up the wall clock where it left off, so it
        is owed the minutes of a gap and has already had those that repeat.
        """
        wall = moment + span.offset
        if self._fixed and (moment == span.start or wall < span.unreached):
            wall = span.unreached
        return -(-wall // _MINUTE)

    # The rest knows no zones: it counts minutes on a wall clock that never changes.

    def _next_minute(self, minute: int) -> int:
        today, time = divmod(minute, _MINUTES_A_DAY)
        ahead = self._times >> time
        day = next_day(self._days, today if ahead else today + 1)
        if day != today:
            minute, ahead = day * _MINUTES_A_DAY, self._times
        return minute + (ahead & -ahead).bit_length() - 1

    def _previous_minute(self, minute: int) -> int:
        today, time = divmod(minute, _MINUTES_A_DAY)
        behind = self._times & ((2 << time) - 1)
        day = previous_day(self._days, today if behind else today - 1)
        return day * _MINUTES_A_DAY + (behind if day == today else self._times).bit_length() - 1

    def _count_minutes(self, start: int, stop: int) -> int:
        if start >= stop:
            return 0
        whole_days = count_days(self._days, start // _MINUTES_A_DAY, stop // _MINUTES_A_DAY)
        return whole_days * self._times.bit_count() - self._earlier_today(start) + self._earlier_today(stop)

    def _earlier_today(self, minute: int) -> int:
        today, time = divmod(minute, _MINUTES_A_DAY)
        return count_days(self._days, today, today + 1) * (self._times & ((1 << time) - 1)).bit_count()


def _moment_of(minute: int, span: Span) -> int:
    """Return when a wall minute runs. One that the clock skipped runs as the gap ends."""
    moment = minute * _MINUTE - span.offset
    return moment if moment > span.start else span.start
