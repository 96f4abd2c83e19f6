"""Durations, moments and counts as people write them. Inside the library, time is whole milliseconds."""

import re
from collections.abc import Mapping
from datetime import UTC, date, datetime, timedelta
from typing import TypeVar
from zoneinfo import ZoneInfo

from routines.errors import InvalidInput, suggestion

Duration = float | timedelta | str
"""Seconds, a timedelta, text such as "1h30m", or an alias such as "hourly"."""
Moment = float | datetime | date | str
"""A datetime, a date, ISO 8601 text or Unix seconds."""
Choice = TypeVar("Choice", bound=str)

ALIASES: Mapping[str, Duration] = {
    "every_5_minutes": 300,
    "hourly": 3_600,
    "every_2_hours": 7_200,
    "every_4_hours": 14_400,
    "qtrdaily": 21_600,
    "every_6_hours": 21_600,
    "twicedaily": 43_200,
    "every_12_hours": 43_200,
    "daily": 86_400,
    "every_3_days": 259_200,
    "weekly": 604_800,
    "monthly": 2_592_000,
}

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MILLISECOND = timedelta(milliseconds=1)
LAST_MOMENT = (datetime(2200, 1, 1, tzinfo=UTC) - _EPOCH) // _MILLISECOND
_UNITS = {"week": 604_800_000, "day": 86_400_000, "hour": 3_600_000, "minute": 60_000, "second": 1000}
_SPELLINGS = {
    "ms": 1,
    "hr": _UNITS["hour"],
    **{word: size for unit, size in _UNITS.items() for word in (unit, f"{unit}s", unit[0])},
    **{word: _UNITS[unit] for unit in ("minute", "second") for word in (unit[:3], f"{unit[:3]}s")},
}
_LONGEST_DURATION = 36_500 * _UNITS["day"]
_MOST_LIMITS = 10
_LIMIT_NAME = re.compile(r"[\w.:-]{1,60}")
_NUMBER = re.compile(r"\d+(?:\.\d+)?")
_PART = re.compile(rf"({_NUMBER.pattern})\s*([a-z]+)\s*")


def duration(field: str, value: object, aliases: Mapping[str, Duration] = ALIASES, *, least: int = 0) -> int:
    """Read seconds, a timedelta, text such as "1h30m", or an alias."""
    if isinstance(value, str):
        length = _written_duration(field, value, aliases)
    elif isinstance(value, timedelta):
        length = value / _MILLISECOND
    elif isinstance(value, int | float) and not isinstance(value, bool):
        length = value * 1000
    else:
        raise InvalidInput(f"{field}: must be seconds, a timedelta or a duration such as '1h30m'")
    if not least <= length <= _LONGEST_DURATION:
        raise InvalidInput(f"{field}: must lie between {in_words(least)} and 100 years")
    return round(length)


def moment(field: str, value: object, zone: str | None = None) -> int:
    """Read a datetime, ISO 8601 text or Unix seconds. A time with no offset needs `zone`."""
    if isinstance(value, str):
        text = value.strip()
        try:
            is_seconds = len(text) > len("20270101") and _NUMBER.fullmatch(text)
            value = float(text) if is_seconds else datetime.fromisoformat(text.upper())
        except ValueError:
            raise InvalidInput(f"{field}: {text[:50]!r} is not a time such as 2027-03-01T09:00Z") from None
    if isinstance(value, date) and not isinstance(value, datetime):
        value = datetime.combine(value, datetime.min.time())
    if isinstance(value, datetime):
        if value.utcoffset() is None:
            if zone is None:
                raise InvalidInput(f"{field}: {value.isoformat()} has no time zone; add an offset such as Z")
            value = value.replace(tzinfo=ZoneInfo(zone))
        result: float = (value - _EPOCH) // _MILLISECOND
    elif isinstance(value, int | float) and not isinstance(value, bool):
        result = value * 1000
    else:
        raise InvalidInput(f"{field}: must be a datetime, ISO 8601 text or Unix seconds")
    if not 0 <= result < LAST_MOMENT:
        raise InvalidInput(f"{field}: must lie in the years 1970 to 2199")
    return round(result)


def whole_number(field: str, value: object, least: int, most: int) -> int:
    """Read a number in a range. JSON and spreadsheets may write 4 as 4.0."""
    if (
        isinstance(value, bool)
        or not isinstance(value, int | float)
        or not least <= value <= most
        or value % 1
    ):
        raise InvalidInput(f"{field}: must be a whole number from {least:,} to {most:,}")
    return int(value)


def flag(field: str, value: object) -> bool:
    """Read true or false, and nothing that merely counts as one."""
    if not isinstance(value, bool):
        raise InvalidInput(f"{field}: must be true or false")
    return value


def choice(field: str, value: object, choices: tuple[Choice, ...]) -> Choice:
    """Read one of the choices, whatever its case."""
    word = str(value).strip().lower()
    if word not in choices:
        hint = suggestion(word, choices)
        raise InvalidInput(f"{field}: {word[:50]!r} is not one of {', '.join(choices)}{hint}")
    return choices[choices.index(word)]


def limit_names(field: str, value: object) -> tuple[str, ...]:
    """Read a list of limits' names, in any order."""
    if not isinstance(value, list | tuple) or len(value) > _MOST_LIMITS:
        raise InvalidInput(f"{field}: must be a list of at most {_MOST_LIMITS} names")
    if not all(isinstance(name, str) and _LIMIT_NAME.fullmatch(name.strip()) for name in value):
        raise InvalidInput(f"{field}: a limit's name has 1 to 60 letters, digits, dots, colons and dashes")
    return tuple(sorted({name.strip() for name in value}))


def rate(field: str, value: object) -> tuple[int, int]:
    """Read text such as "5/s" or "100/15m" as a count and a period."""
    count, slash, period = (part.strip() for part in str(value).partition("/"))
    if not (slash and count.isdecimal() and len(count) < 10):
        raise InvalidInput(
            f"{field}: must be a whole number of starts in a period, such as '5/s' or '100/15m'"
        )
    length = duration(field, period if period[:1].isdigit() else f"1{period}", {}, least=10)
    return whole_number(field, int(count), 1, 1_000_000), length


def to_datetime(milliseconds: int) -> datetime:
    """Return a moment as an aware datetime in UTC."""
    return _EPOCH + milliseconds * _MILLISECOND


def in_words(length: int) -> str:
    """Return English such as "1 hour 30 minutes"."""
    words = []
    for unit in ("day", "hour", "minute"):
        count, length = divmod(length, _UNITS[unit])
        if count:
            words.append(f"{count} {unit}{'s' * (count != 1)}")
    if length or not words:
        words.append(f"{length / 1000:g} second{'s' * (length != 1000)}")
    return " ".join(words)


def _written_duration(field: str, written: str, aliases: Mapping[str, Duration]) -> float:
    text = written.strip().lower()
    if len(text) > 100:
        raise InvalidInput(f"{field}: longer than 100 characters")
    if text in aliases:
        return duration(field, aliases[text], {})
    if _NUMBER.fullmatch(text):
        return float(text) * 1000
    parts = _PART.findall(text)
    if not parts or _PART.sub("", text) or any(unit not in _SPELLINGS for _, unit in parts):
        hint = suggestion(text, aliases)
        raise InvalidInput(f"{field}: {written!r} is neither an alias nor a duration such as '1h30m'{hint}")
    return sum(float(count) * _SPELLINGS[unit] for count, unit in parts)
