"""From an RFC 5545 rule, as calendar widgets write it, to the canonical text that is stored and compared.

Every time in a rule is read onto the wall clock of the rule's zone, so its text means the same in any zone.
"""

import re
from collections.abc import Iterable, Iterator, Mapping
from datetime import UTC, date, datetime, time
from typing import NamedTuple
from zoneinfo import ZoneInfo

from routines.errors import InvalidInput, suggestion
from routines.schedule.values import choice, moment, to_datetime
from routines.schedule.zones import DAY, zone_name

LONGEST_RULE = 20_000
MOST_EXCLUDED = 1000
FREQUENCIES = ("yearly", "monthly", "weekly", "daily", "hourly", "minutely", "secondly")
WEEKDAYS = ("MO", "TU", "WE", "TH", "FR", "SA", "SU")

# A part that may count back from the end has no zero.
_RANGES = {
    "INTERVAL": (1, 10_000),
    "COUNT": (1, 10_000),
    "BYMONTH": (1, 12),
    "BYWEEKNO": (-53, 53),
    "BYYEARDAY": (-366, 366),
    "BYMONTHDAY": (-31, 31),
    "BYHOUR": (0, 23),
    "BYMINUTE": (0, 59),
    "BYSECOND": (0, 59),
    "BYSETPOS": (-366, 366),
}
_PARTS = ("FREQ", "UNTIL", "WKST", "BYDAY", *_RANGES)
# A line may be folded, or indented in a program's text, so a known name starts a new one wherever it stands.
_NEW_LINE = re.compile(
    r"[\r\n](?=\S)|\s(?=(?:DTSTART|DTEND|DURATION|RRULE|EXDATE|RDATE|EXRULE)[:;])|(?<![:;\s])\s+(?=FREQ=)"
)
_LINE = re.compile(r"(?P<name>[A-Z-]+)(?P<parameters>;[^:]*)?:(?P<value>.*)")
_CRON = re.compile(r"\s*[0-9*@][^=]*$")
_TZID = re.compile(r'TZID="?([^;"]*)')
_WEEKDAY = re.compile(rf"([+-]?[0-9]+)?({'|'.join(WEEKDAYS)})")
_DATE = re.compile(r"[0-9]{4}-?[0-9]{2}-?[0-9]{2}")
_YEARS = range(1900, 2200)


class Rule(NamedTuple):
    """A rule's parts. Its times are wall times, in whole seconds' worth of milliseconds since 1970."""

    frequency: str
    interval: int
    total: int | None  # COUNT.
    week_start: int  # Monday is 0.
    weekdays: tuple[tuple[int, int], ...]  # Each is which one, or 0 for every one, and a weekday.
    by: Mapping[str, tuple[int, ...]]  # The other BY parts.
    start: int | None
    until: int | None
    excluded_times: frozenset[int]
    excluded_days: frozenset[int]  # Their midnights.
    until_moment: int | None = None  # Only where the clock shows `until` twice, and the second is meant.

    @property
    def names_days(self) -> bool:
        """Whether its parts say which days, so that the start's day is not implied."""
        return bool(self.weekdays or self.by.keys() & {"BYWEEKNO", "BYYEARDAY", "BYMONTHDAY"})

    @property
    def need_of_start(self) -> str | None:
        """Why the rule means nothing without a start, if it does."""
        if self.total or self.interval > 1:
            return "has COUNT or INTERVAL"
        return "names no day" if self.frequency in FREQUENCIES[:3] and not self.names_days else None

    @property
    def line(self) -> str:
        """The one spelling of the RRULE line's value. Defaults are left out."""
        parts = {
            "FREQ": self.frequency.upper(),
            "INTERVAL": self.interval != 1 and self.interval,
            "COUNT": self.total,
            "UNTIL": f"{_written([self.until_moment])}Z"
            if self.until_moment
            else self.until is not None and _written([self.until]),
            "WKST": self.week_start and WEEKDAYS[self.week_start],
            "BYDAY": ",".join(f"{which or ''}{WEEKDAYS[day]}" for which, day in self.weekdays),
            **{name: ",".join(map(str, values)) for name, values in self.by.items()},
        }
        return ";".join(f"{name}={value}" for name, value in parts.items() if value)

    @property
    def text(self) -> str:
        """The rule with its start and exclusions, as it is stored."""
        lines = {
            "DTSTART": self.start is not None and _written([self.start]),
            "RRULE": self.line,
            "EXDATE": _written(self.excluded_times),
            "EXDATE;VALUE=DATE": _written(self.excluded_days, "%Y%m%d"),
        }
        return "\n".join(f"{name}:{value}" for name, value in lines.items() if value)

    def fields(self) -> dict[str, object]:
        """Return the same as `rrule`, `start` and `exclude`, whose times have no offset."""
        form = "%Y-%m-%dT%H:%M:%S"
        excluded = _items(_written(self.excluded_days, "%Y-%m-%d")) + _items(
            _written(self.excluded_times, form)
        )
        start = self.start is not None and _written([self.start], form)
        fields = {"rrule": self.line, "start": start, "exclude": excluded}
        return {name: value for name, value in fields.items() if value}


class _Line(NamedTuple):
    name: str
    zone: str | None
    value: str


def rule_zone(text: object, given: str | None) -> str | None:
    """Return the zone that the rule's DTSTART names, or `given`, which says where one in UTC is meant."""
    for line in _lines(text):
        if line.name == "DTSTART":
            if given and line.zone not in (None, given, "UTC"):
                raise InvalidInput(f"tz: is {given}, but the rule's DTSTART is in {line.zone}")
            return given or line.zone or ("UTC" if line.value.endswith("Z") else None)
    return given


def read_rule(text: object, zone: str, excluded: Iterable[object] = ()) -> Rule:
    """Read a rule's lines, and more dates or times to exclude. Raises InvalidInput."""
    lines = list(_lines(text))
    rules = [line.value for line in lines if line.name == "RRULE"]
    starts = [
        wall_time("rrule: DTSTART", line.value, zone, line.zone) for line in lines if line.name == "DTSTART"
    ]
    if len(rules) != 1 or len(starts) > 1:
        raise InvalidInput("rrule: needs one rule, such as FREQ=WEEKLY;BYDAY=TU, and at most one DTSTART")
    exclusions = [("exclude", value, zone) for value in excluded]
    for line in lines:
        if line.name == "EXDATE":
            exclusions += [("rrule: EXDATE", value, line.zone or zone) for value in _items(line.value)]
    if len(exclusions) > MOST_EXCLUDED:
        raise InvalidInput(f"exclude: more than {MOST_EXCLUDED:,} dates")
    walls = [(wall_time(field, value, zone, own), _is_date(value)) for field, value, own in exclusions]

    parts = _parts(rules[0])
    frequency = choice("rrule: FREQ", parts["FREQ"], FREQUENCIES)
    by = {name: _numbers(name, parts[name]) for name in _RANGES if name[:2] == "BY" and name in parts}
    return Rule(
        frequency=frequency,
        interval=_number("INTERVAL", parts.get("INTERVAL", "1")),
        total=_number("COUNT", parts["COUNT"]) if "COUNT" in parts else None,
        week_start=_week_start(parts.get("WKST", "MO")),
        weekdays=_weekdays(parts.get("BYDAY", ""), frequency, "BYMONTH" in by),
        by=by,
        start=starts[0] if starts else None,
        until=_until(parts["UNTIL"], zone) if "UNTIL" in parts else None,
        until_moment=_second_reading(parts["UNTIL"], zone) if "UNTIL" in parts else None,
        excluded_times=frozenset(wall for wall, is_date in walls if not is_date),
        excluded_days=frozenset(wall for wall, is_date in walls if is_date),
    )


def wall_time(field: str, value: object, zone: str, own_zone: str | None = None) -> int:
    """Read a date or moment onto the zone's wall clock. One with no offset is in `own_zone`, or that zone."""
    written = as_datetime(field, value)
    if written.year not in _YEARS:
        raise InvalidInput(f"{field}: must lie in the years {_YEARS[0]} to {_YEARS[-1]}")
    if written.utcoffset() is None and own_zone not in (None, zone):
        written = written.replace(tzinfo=ZoneInfo(own_zone))
    if written.utcoffset() is not None:
        written = written.astimezone(ZoneInfo(zone))
    return int(written.replace(tzinfo=UTC, microsecond=0).timestamp()) * 1000


def as_datetime(field: str, value: object) -> datetime:
    """Read what `moment` reads, but keep a time that has no offset as it was written."""
    if isinstance(value, date):
        return value if isinstance(value, datetime) else datetime.combine(value, time.min)
    if isinstance(value, str) and (_is_date(value) or not value.strip().replace(".", "").isdecimal()):
        try:
            return datetime.fromisoformat(value.strip().upper())
        except ValueError:
            raise InvalidInput(f"{field}: {value[:50]!r} is not a time such as 2027-03-01T09:00") from None
    if isinstance(value, int) and _is_date(str(value)):  # As Unix seconds, it would lie in 1970.
        raise InvalidInput(f"{field}: write the date {value} as text")
    return to_datetime(moment(field, value))


def _lines(text: object) -> Iterator[_Line]:
    if not isinstance(text, str):
        raise InvalidInput("rrule: must be a string, such as 'FREQ=WEEKLY;BYDAY=TU'")
    if len(text) > LONGEST_RULE:
        raise InvalidInput(f"rrule: longer than {LONGEST_RULE:,} characters")
    if _CRON.match(text):
        raise InvalidInput("rrule: this looks like a cron expression; give it as `cron`")
    if "\\n" in text:
        raise InvalidInput("rrule: holds a backslash and an n where a line break belongs")
    for written in _NEW_LINE.split(text.upper()):
        line = "".join(written.split())
        parts = _LINE.fullmatch(line)
        name, parameters, value = parts.groups("") if parts else ("RRULE", "", line)
        if name not in ("DTSTART", "RRULE", "EXDATE", "DTEND", "DURATION"):  # The last two move no slot.
            raise InvalidInput(f"rrule: takes DTSTART, RRULE and EXDATE lines, and not {name[:50]}")
        if name != "RRULE":
            zone = _zone_in(parameters)
            # RFC 5545 forbids both, and either might be the one that was meant.
            if name in ("DTSTART", "EXDATE") and zone not in (None, "UTC", "Etc/UTC") and "Z" in value:
                raise InvalidInput(f"rrule: {name} has both TZID={zone} and a Z for UTC; give one of them")
            yield _Line(name, zone, value)
        elif line:
            # Some widgets write the start and its zone as parts of the rule.
            items = _items(value, ";")
            for item in items:
                if item.startswith("DTSTART="):
                    yield _Line("DTSTART", _zone_in(value), item.removeprefix("DTSTART="))
            inline = ("DTSTART=", "TZID=") if "DTSTART=" in value else ()
            yield _Line(name, None, ";".join(item for item in items if not item.startswith(inline)))


def _zone_in(parameters: str) -> str | None:
    return zone_name(found[1]) if (found := _TZID.search(parameters)) else None


def _items(text: str, separator: str = ",") -> list[str]:
    return [item for item in text.split(separator) if item]


def _parts(rule: str) -> dict[str, str]:
    parts: dict[str, str] = {}
    for item in _items(rule, ";"):
        name, _, value = item.partition("=")
        if name not in _PARTS:
            raise InvalidInput(f"rrule: {name[:50]!r} is not a part of a rule{suggestion(name, _PARTS)}")
        if name in parts or not _items(value):
            raise InvalidInput(f"rrule: {name} must be given once, with a value")
        parts[name] = value
    if "FREQ" not in parts:
        raise InvalidInput("rrule: needs FREQ, as in FREQ=WEEKLY;BYDAY=TU")
    return parts


def _number(name: str, text: str, bounds: tuple[int, int] | None = None) -> int:
    low, high = bounds or _RANGES[name]
    if not re.fullmatch(r"[+-]?[0-9]{1,9}", text) or not low <= int(text) <= high or low < 0 == int(text):
        allowed = f"1 to {high} or -1 to {low}" if low < 0 else f"{low} to {high:,}"
        raise InvalidInput(f"rrule: {name} takes {allowed}, and not {text[:50]!r}")
    return int(text)


def _numbers(name: str, text: str) -> tuple[int, ...]:
    return tuple(sorted({_number(name, item) for item in _items(text)}))


def _week_start(text: str) -> int:
    if text not in WEEKDAYS:
        raise InvalidInput(f"rrule: WKST takes one of {', '.join(WEEKDAYS)}, and not {text[:50]!r}")
    return WEEKDAYS.index(text)


def _weekdays(text: str, frequency: str, has_months: bool) -> tuple[tuple[int, int], ...]:
    most = 53 if frequency == "yearly" and not has_months else 5
    found = set()
    for item in _items(text):
        if not (parts := _WEEKDAY.fullmatch(item)):
            raise InvalidInput(f"rrule: BYDAY takes weekdays such as MO, 2TU or -1FR, and not {item[:50]!r}")
        if parts[1] and frequency not in ("yearly", "monthly"):
            raise InvalidInput(f"rrule: a numbered weekday such as {item[:50]} needs FREQ=MONTHLY or YEARLY")
        which = _number("a weekday's number", parts[1], (-most, most)) if parts[1] else 0
        found.add((which, WEEKDAYS.index(parts[2])))
    return tuple(sorted(found))


def _until(text: str, zone: str) -> int | None:
    # Widgets write "for ever" as a far year. A date includes the whole of its day.
    if as_datetime("rrule: UNTIL", text).year >= _YEARS[-1]:
        return None
    return wall_time("rrule: UNTIL", text, zone) + (DAY - 1000 if _is_date(text) else 0)


def _second_reading(text: str, zone: str) -> int | None:
    written = as_datetime("rrule: UNTIL", text)
    is_second = written.tzinfo and written.year < _YEARS[-1] and written.astimezone(ZoneInfo(zone)).fold
    return int(written.timestamp()) * 1000 if is_second else None


def _is_date(value: object) -> bool:
    if isinstance(value, str):
        return bool(_DATE.fullmatch(value.strip()))
    return isinstance(value, date) and not isinstance(value, datetime)


def _written(walls: Iterable[int], form: str = "%Y%m%dT%H%M%S") -> str:
    return ",".join(to_datetime(wall).strftime(form) for wall in sorted(walls))
