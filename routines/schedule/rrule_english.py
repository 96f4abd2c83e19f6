"""A rule in English."""

from collections.abc import Iterable, Sequence
from itertools import product
from math import prod

from routines.schedule.cron_fields import MONTH_NAMES, WEEKDAY_NAMES
from routines.schedule.rrule_days import Days
from routines.schedule.rrule_syntax import FREQUENCIES, Rule
from routines.schedule.values import to_datetime

_UNITS = dict(zip(FREQUENCIES, ("year", "month", "week", "day", "hour", "minute", "second"), strict=True))
_GROUPS = {(0, 1, 2, 3, 4): "weekday", (5, 6): "weekend day", (0, 1, 2, 3, 4, 5, 6): "day"}
_MOST_TIMES = 4


def in_english(rule: Rule, days: Days, times: Sequence[Sequence[int]]) -> str:
    """Describe a rule, given its days and its hours, minutes and seconds with what its start implies."""
    unit, positions = _UNITS[rule.frequency], rule.by.get("BYSETPOS", ())
    words = [f"every {unit}" if rule.interval == 1 else f"every {rule.interval:,} {unit}s"]
    if days.months:
        words.append(f"in {_joined(MONTH_NAMES.split()[month - 1].title() for month in days.months)}")
    if days.weeks:
        words.append(f"in the {_ordinals(days.weeks)} week")
    dates = [f"the {_ordinals(days.year_days)} day of the year"] if days.year_days else []
    if days.month_days:
        dates.append(f"the {_ordinals(days.month_days)}{' day' if days.month_days[0] < 0 else ''}")
    plain = tuple(day for which, day in days.weekdays if not which)
    is_one_a_day = prod(map(len, times)) == 1 and unit in ("year", "month", "week")
    if positions and is_one_a_day and not dates and 0 < len(plain) == len(days.weekdays):
        dates = [f"the {_ordinals(positions)} {_GROUPS.get(plain) or _weekdays(days, 'or')}"]
        positions = ()
    elif days.weekdays:
        is_group = plain in _GROUPS and len(plain) == len(days.weekdays)
        dates.append(f"each {_GROUPS[plain]}" if is_group else _weekdays(days, "and"))
    if dates:
        words.append(f"on {', if it falls on '.join(dates)}")

    clauses = [" ".join([*words, *_times(times)])]
    if positions:
        clauses.append(f"only the {_ordinals(positions)} of these in each {unit}")
    if rule.start is not None:
        clauses.append(
            f"from {to_datetime(rule.start):%Y-%m-%d{' %H:%M' if isinstance(times[0], range) else ''}}"
        )
    if rule.until is not None:
        clauses.append(f"until {to_datetime(rule.until):%Y-%m-%d}")
    if rule.total:
        clauses.append("once" if rule.total == 1 else f"{rule.total:,} times")
    if excluded := len(rule.excluded_days) + len(rule.excluded_times):
        clauses.append(f"with {excluded:,} {'date' if excluded == 1 else 'dates'} excluded")
    return ", ".join(clauses)


def _times(times: Sequence[Sequence[int]]) -> list[str]:
    # A range stands for a part that the rule leaves free.
    hours, minutes, seconds = (() if isinstance(part, range) else part for part in times)
    if hours and minutes and seconds and prod(map(len, times)) <= _MOST_TIMES:
        clock = (f"{h:02}:{m:02}" + (f":{s:02}" if s else "") for h, m, s in product(*times))
        return [f"at {_joined(clock)}"]
    parts = {"in hour": hours, "at minute": minutes, "at second": () if seconds == (0,) else seconds}
    return [
        f"{name}{'s' * (len(part) > 1)} {_joined(map(str, part))}" for name, part in parts.items() if part
    ]


def _weekdays(days: Days, conjunction: str) -> str:
    names = WEEKDAY_NAMES.title().split()
    return _joined(
        ((f"the {_ordinal(which)} " if which else "") + names[(day + 1) % 7] for which, day in days.weekdays),
        conjunction,
    )


def _ordinals(numbers: Sequence[int]) -> str:
    return _joined(map(_ordinal, sorted(numbers, key=lambda number: (number < 0, number))))


def _ordinal(number: int) -> str:
    if number < 0:
        return "last" if number == -1 else f"{_ordinal(-number)} last"
    suffix = "th" if number % 100 in (11, 12, 13) else {1: "st", 2: "nd", 3: "rd"}.get(number % 10, "th")
    return f"{number}{suffix}"


def _joined(words: Iterable[str], conjunction: str = "and") -> str:
    *others, last = words
    return f"{', '.join(others)} {conjunction} {last}" if others else last
