"""Sets of days, held as bits.

There are only 14 kinds of year: seven weekdays to start on, leap or not. A set of days is one integer with
a bit for each day of each kind, so cron's fields combine by `&` and `|`, and an impossible date is zero.
Days are numbered from 1970-01-01.
"""

from calendar import isleap, monthrange
from collections.abc import Callable, Iterator
from datetime import UTC, date, datetime, timedelta
from functools import cache, lru_cache
from typing import NamedTuple

_EPOCH = date(1970, 1, 1).toordinal()
FIRST_DAY = date(1, 7, 1).toordinal() - _EPOCH
LAST_DAY = date(9999, 7, 1).toordinal() - _EPOCH


class _Month(NamedTuple):
    position: int  # The bit of its first day.
    number: int
    first_weekday: int  # Sunday is 0.
    length: int
    example: datetime  # The start of a month with the same first weekday and length.


def in_month(number: int) -> int:
    return _collect(lambda month: range(month.length if month.number == number else 0))


def on_day(number: int) -> int:
    return _collect(lambda month: range(number - 1, min(number, month.length)))


def on_weekday(weekday: int) -> int:
    return _collect(lambda month: range((weekday - month.first_weekday) % 7, month.length, 7))


def once_a_month(day: str, weekday: str) -> int:
    """Return the days of an `L` or `#` term, as croniter matches them."""
    from croniter import croniter  # Slow to import, and many processes never read a cron string.

    @cache
    def matching(start: datetime) -> range:
        found = croniter(f"0 0 {day} * {weekday}", start - timedelta(seconds=1)).get_next(datetime)
        return range(found.day - 1, found.day) if found.month == start.month else range(0)

    return _collect(lambda month: matching(month.example))


def next_day(days: int, day: int) -> int:
    """Return the first of the days that is `day` or later, or LAST_DAY when there is none."""
    while day < LAST_DAY:
        first, end, position = _year_of(day)
        if ahead := days >> (position + day - first) & ((1 << (end - day)) - 1):
            return day + (ahead & -ahead).bit_length() - 1
        day = end
    return LAST_DAY


def previous_day(days: int, day: int) -> int:
    """Return the last of the days that is `day` or earlier, or FIRST_DAY when there is none."""
    while day > FIRST_DAY:
        first, _, position = _year_of(day)
        if behind := days >> position & ((2 << (day - first)) - 1):
            return first + behind.bit_length() - 1
        day = first - 1
    return FIRST_DAY


def count_days(days: int, day: int, stop: int) -> int:
    """Return how many of the days lie from `day` up to, but not including, `stop`."""
    total = 0
    while day < stop:
        first, end, position = _year_of(day)
        total += (days >> (position + day - first) & ((1 << (min(end, stop) - day)) - 1)).bit_count()
        day = end
    return total


@lru_cache(maxsize=4096)
def _year_of(day: int) -> tuple[int, int, int]:
    """Return the first day of the day's year, that of the next year, and the bit of the former."""
    year = date.fromordinal(day + _EPOCH).year
    first = date(year, 1, 1).toordinal() - _EPOCH
    return first, first + 365 + isleap(year), _position(year)


def _position(year: int) -> int:
    return 366 * (date(year, 1, 1).weekday() + 7 * isleap(year))


def _collect(chosen: Callable[[_Month], range]) -> int:
    return sum(sum(1 << day for day in chosen(month)) << month.position for month in _months())


@cache
def _months() -> tuple[_Month, ...]:
    examples: dict[tuple[int, int], datetime] = {}

    def months_of(year: int) -> Iterator[_Month]:
        position = _position(year)
        for number in range(1, 13):
            weekday, length = monthrange(year, number)
            example = examples.setdefault((weekday, length), datetime(year, number, 1, tzinfo=UTC))
            yield _Month(position, number, (weekday + 1) % 7, length, example)
            position += length

    year_of_each_kind = {_position(year): year for year in range(2001, 2029)}
    return tuple(month for year in year_of_each_kind.values() for month in months_of(year))
