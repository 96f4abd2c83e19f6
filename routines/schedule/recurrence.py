"""The grid of slots that a routine runs on."""

from functools import lru_cache
from typing import Any

import orjson

from routines.schedule.cron import Cron
from routines.schedule.rrule import RRule
from routines.schedule.values import LAST_MOMENT, in_words, to_datetime
from routines.schedule.wall_clock import WallClock
from routines.schedule.zones import from_wall, to_wall, zone_name

_STORED = ("at", "both_days", "cron", "custom", "every", "local", "rrule", "start", "tz")


class Recurrence:
    """An interval, a cron expression, a rule, one moment, or none of these. Equal grids have equal `text`.

    An interval's phase is not part of it: the methods take the timer's `anchor`, which is any one slot.
    `custom` describes a Celery schedule object, whose slots only that object knows. `calendar` has
    the slots of one that follows a wall clock. Fields that this release does not know are passed over.
    """

    __slots__ = ("at", "calendar", "cron", "custom", "every", "is_local", "start", "text")

    def __init__(self, **fields: Any) -> None:
        fields = {name: value for name, value in fields.items() if value is not None and name in _STORED}
        self.text = orjson.dumps(fields, option=orjson.OPT_SORT_KEYS).decode()
        self.every: int | None = fields.get("every")
        self.at: int | None = fields.get("at")
        self.start: int | None = fields.get("start")
        self.custom: str | None = fields.get("custom")
        self.is_local = "local" in fields  # It is meant in each agent's zone: see `local.py`.
        self.cron = Cron(fields["cron"], fields["tz"], "both_days" in fields) if "cron" in fields else None
        self.calendar: WallClock | None = self.cron
        if "rrule" in fields:
            self.calendar = RRule.read(fields["rrule"], fields["tz"], self.start)
        numbers = (self.every, self.at, self.start)
        if any(type(n) is not int or n < 0 for n in numbers if n is not None) or self.every == 0:
            raise ValueError(f"not a recurrence: {self.text}")

    def __repr__(self) -> str:
        return f"Recurrence({self.text})"

    @property
    def zone(self) -> str | None:
        """The IANA zone whose wall clock it follows, or None if it follows none."""
        return self.calendar.zone if self.calendar else None

    def in_zone(self, name: str) -> "Recurrence":
        """Return the same wall-clock times, `start` included, in another zone. With no zone, it is itself."""
        if self.zone in (None, zone := zone_name(name)):
            return self
        return _in_zone(self, zone)

    def as_local(self) -> "Recurrence":
        """Return it as meant in each agent's zone."""
        return Recurrence(**orjson.loads(self.text), local=True)

    def after(self, moment: int, anchor: int) -> int | None:
        """Return the first slot strictly later than the moment."""
        if self.start is not None and moment < self.start:
            moment = self.start - 1
        if self.every:
            slot: int | None = moment + self.every - (moment - anchor) % self.every
        elif self.calendar:
            slot = self.calendar.after(moment)
        else:
            slot = self.at
        return slot if slot is not None and moment < slot < LAST_MOMENT else None

    def latest(self, moment: int, anchor: int) -> int | None:
        """Return the last slot at or before the moment."""
        if self.every:
            slot: int | None = moment - (moment - anchor) % self.every
        elif self.calendar:
            slot = self.calendar.latest(moment)
        else:
            slot = self.at
        return slot if slot is not None and (self.start or 0) <= slot <= moment else None

    def count(self, first: int, last: int) -> int:
        """Return the number of slots from the slot `first` to the slot `last`, both included."""
        if self.every:
            return (last - first) // self.every + 1
        return self.calendar.count(first, last) if self.calendar else 1

    def describe(self) -> str:
        """Return English such as "every 5 minutes"."""
        if self.every:
            words = in_words(self.every)
            return f"every {words.removeprefix('1 ') if words.count(' ') == 1 else words}"
        if self.calendar and self.is_local:
            words = self.calendar.describe().removesuffix(f" ({self.zone})")
            return f"{words} (each agent's zone, or else {self.zone})"
        if self.calendar:
            return self.calendar.describe()
        if self.at is not None:
            return f"once, at {to_datetime(self.at):%Y-%m-%d %H:%M:%S} UTC"
        return self.custom or "manual"


def read_recurrence(text: str) -> Recurrence:
    """Read a stored recurrence. Raises ValueError, TypeError or KeyError if it is damaged."""
    # One-time routines pass through without end, and would only fill the cache.
    return _read(text) if text.startswith('{"at"') else _read_cached(text)


def _read(text: str) -> Recurrence:
    return Recurrence(**orjson.loads(text))


_read_cached = lru_cache(maxsize=32_768)(_read)


@lru_cache(maxsize=8192)
def _in_zone(recurrence: Recurrence, zone: str) -> Recurrence:
    fields, calendar = orjson.loads(recurrence.text), recurrence.calendar
    if "start" in fields:
        # A rule knows its start even if that lay in a gap of the first zone's clock.
        wall = calendar.rule.start if isinstance(calendar, RRule) else None
        fields["start"] = max(from_wall(zone, wall or to_wall(fields["tz"], fields["start"])), 0)
    return Recurrence(**fields | {"tz": zone})
