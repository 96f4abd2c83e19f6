"""RedBeat's `rrule` schedules, which it stores as dateutil's arguments, as calendar rules."""

from collections.abc import Mapping
from datetime import UTC, datetime, timedelta
from functools import lru_cache
from typing import Any
from zoneinfo import ZoneInfo, available_timezones

from routines.errors import InvalidInput
from routines.schedule.rrule_syntax import FREQUENCIES, WEEKDAYS

_RENAMED = {"byweekday": "byday"}


def rule_timing(schedule: Mapping[str, Any], app_zone: str | None) -> dict[str, Any]:
    """Return the `rrule`, `start` and `tz` that give the slots that RedBeat would."""
    parts = {"FREQ": FREQUENCIES[schedule["freq"]]}
    for name, value in schedule.items():
        if value not in (None, []) and (name in ("interval", "count", "wkst") or name.startswith("by")):
            items = value if isinstance(value, list) else [value]
            write = _weekday if name in ("byweekday", "wkst") else str
            parts[_RENAMED.get(name, name)] = ",".join(map(write, items))
    if schedule.get("until"):
        parts["UNTIL"] = f"{datetime.fromtimestamp(schedule['until'], UTC):%Y%m%dT%H%M%SZ}"
    offset = timedelta(minutes=schedule.get("dtstart_tz", 0))
    return {
        "rrule": ";".join(f"{name}={value}" for name, value in parts.items()),
        "start": (datetime.fromtimestamp(schedule["dtstart"], UTC) + offset).replace(tzinfo=None),
        "tz": _zone_at(offset, app_zone or "UTC"),
    }


def _weekday(day: Any) -> str:
    return WEEKDAYS[day["wkday"] if isinstance(day, dict) else day]


@lru_cache
def _zone_at(offset: timedelta, preferred: str) -> str:
    """RedBeat keeps a rule at the offset of its start. A zone with daylight saving could repeat a run."""
    seasons = [datetime.now(UTC) + timedelta(days=91 * n) for n in range(4)]
    known = sorted(name for name in available_timezones() if "/" in name)
    for name in (preferred, "UTC", *(name for name in known if name.startswith("Etc/")), *known):
        if all(time.astimezone(ZoneInfo(name)).utcoffset() == offset for time in seasons):
            return name
    raise InvalidInput(f"tz: no zone stays at this rule's offset of {offset}; register it with rrule and tz")
