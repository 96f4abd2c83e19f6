"""The slots of a cron expression in a time zone.

croniter expands the fields, but its search for a slot is too slow for dispatch, and differs from Debian's
cron at clock changes and in how the two day fields combine.
"""

from array import array
from collections.abc import Sequence
from functools import lru_cache

from routines.schedule.cron_english import in_english
from routines.schedule.cron_fields import DAY, HOUR, MINUTE, MONTH, WEEKDAY, matching_days, members
from routines.schedule.cron_syntax import from_crontab, normalise
from routines.schedule.wall_clock import Month, WallClock

__all__ = ["Cron", "from_crontab", "normalise"]


class Cron(WallClock):
    """A normalised expression in a zone. With `both_days`, day of month and weekday must both match."""

    def __init__(self, expression: str, zone: str, both_days: bool = False) -> None:
        minute, hour, self._day, month, self._weekday = expression.split()
        super().__init__(zone, is_fixed=minute[0] != "*" and hour[0] != "*")
        self.expression, self.both_days = expression, both_days
        self._times, self._months = _times(minute, hour), MONTH.values(month)
        # A damaged expression must fail as it is read, and not in a search.
        DAY.values(self._day)
        WEEKDAY.values(self._weekday)

    def describe(self) -> str:
        return f"{in_english(self.expression, self.both_days)} ({self.zone})"

    def _days_in(self, month: Month) -> Sequence[int]:
        if not self._months >> month.number & 1:
            return ()
        return matching_days(self._day, self._weekday, self.both_days, month.weekday, month.length)

    def _times_on(self, midnight: int) -> Sequence[int]:
        return self._times


@lru_cache(maxsize=8192)
def _times(minute: str, hour: str) -> Sequence[int]:
    minutes = members(MINUTE.values(minute))
    return array("i", [(h * 60 + m) * 60_000 for h in members(HOUR.values(hour)) for m in minutes])
