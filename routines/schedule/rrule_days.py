"""The days that a rule's BY parts let through, as dateutil expands them. Days count from 1970-01-01.

dateutil walks from a rule's start, and to the year 9999 if nothing matches. Asked for one year at a time,
it costs the same for any start, and rules that name the same days share its answer.
"""

from array import array
from bisect import bisect_left
from collections.abc import Sequence
from datetime import MAXYEAR, date
from functools import lru_cache
from typing import NamedTuple, Self

from dateutil import rrule

from routines.schedule.rrule_syntax import Rule
from routines.schedule.values import to_datetime
from routines.schedule.wall_clock import month_of
from routines.schedule.zones import DAY

_EPOCH = date(1970, 1, 1).toordinal()


class Days(NamedTuple):
    """A rule's parts that choose days, with those that its start implies. An empty part allows any day."""

    months: tuple[int, ...]
    weeks: tuple[int, ...]
    year_days: tuple[int, ...]
    month_days: tuple[int, ...]
    weekdays: tuple[tuple[int, int], ...]
    week_start: int
    is_monthly: bool  # Whether a numbered weekday counts within its month, though no month is named.

    @classmethod
    def of(cls, rule: Rule) -> Self:
        """Return the days of a rule, before INTERVAL and BYSETPOS."""
        named = [rule.by.get(name, ()) for name in ("BYMONTH", "BYWEEKNO", "BYYEARDAY", "BYMONTHDAY")]
        months, weeks, year_days, month_days = named
        weekdays, start = rule.weekdays, to_datetime(rule.start or 0)
        if not rule.names_days:
            if rule.frequency == "yearly":
                months, month_days = months or (start.month,), (start.day,)
            elif rule.frequency == "monthly":
                month_days = (start.day,)
            elif rule.frequency == "weekly":
                weekdays = ((0, start.weekday()),)
        return cls(
            months, weeks, year_days, month_days, weekdays, rule.week_start, rule.frequency == "monthly"
        )

    def between(self, first: int, stop: int) -> list[int]:
        """Return the matching days from `first` up to `stop`, in order."""
        found: list[int] = []
        for year in range(month_of(first).year, month_of(stop - 1).year + 1):
            days = _in_year(self, year)
            found += days[bisect_left(days, first) : bisect_left(days, stop)]
        return found


def period_of(day: int, frequency: str, week_start: int) -> tuple[int, int, int]:
    """Return the number of the year, month or week that holds a day, its first day and that of the next."""
    if frequency == "weekly":
        first = day - (day + 3 - week_start) % 7  # Day 0 was a Thursday.
        return first // 7, first, first + 7
    month = month_of(day)
    if frequency == "monthly":
        return month.year * 12 + month.number, month.start // DAY, month.end // DAY
    return (
        month.year,
        date(month.year, 1, 1).toordinal() - _EPOCH,
        date(month.year + 1, 1, 1).toordinal() - _EPOCH,
    )


@lru_cache(maxsize=8192)
def _in_year(days: Days, year: int) -> Sequence[int]:
    weekdays = [rrule.weekday(day, which or None) for which, day in days.weekdays] or rrule.weekdays
    found = set()
    # dateutil would want a day to match both a plain weekday and a numbered one, so it sees them apart.
    for group in ([day for day in weekdays if day.n], [day for day in weekdays if not day.n]):
        if group:
            one_year = rrule.rrule(
                rrule.YEARLY,
                dtstart=date(year, 1, 1),
                interval=MAXYEAR,  # So that it stops after this year.
                wkst=days.week_start,
                bymonth=days.months or (range(1, 13) if days.is_monthly else None),
                byweekno=days.weeks or None,
                byyearday=days.year_days or None,
                bymonthday=days.month_days or None,
                byweekday=group,
            )
            found |= {day.toordinal() - _EPOCH for day in one_year}
    return array("i", sorted(found))
