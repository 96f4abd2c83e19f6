"""The slots of an RFC 5545 rule in a time zone. INTERVAL is arithmetic, so no search begins at the start."""

from array import array
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property, lru_cache
from itertools import product
from typing import NamedTuple, Self

from routines.schedule.rrule_days import Days, period_of
from routines.schedule.rrule_english import in_english
from routines.schedule.rrule_syntax import Rule, read_rule
from routines.schedule.values import LAST_MOMENT
from routines.schedule.wall_clock import Month, WallClock
from routines.schedule.zones import DAY, from_wall

_PERIODS = {"daily": DAY, "hourly": 3_600_000, "minutely": 60_000, "secondly": 1000}
_TIME_PARTS = (("BYHOUR", 3_600_000, 24), ("BYMINUTE", 60_000, 60), ("BYSECOND", 1000, 60))


class _Times(NamedTuple):
    """What decides a day's times. A rule of longer periods has the same times on all its days."""

    period: int
    interval: int
    values: tuple[Sequence[int], ...]  # Hours, minutes and seconds.
    positions: tuple[int, ...]

    @classmethod
    def of(cls, rule: Rule) -> Self:
        period, start = _PERIODS.get(rule.frequency, DAY), rule.start or 0
        values = tuple(
            rule.by.get(name) or (range(count) if size >= period else (start // size % count,))
            for name, size, count in _TIME_PARTS
        )
        if rule.frequency in _PERIODS:
            return cls(period, rule.interval, values, rule.by.get("BYSETPOS", ()))
        return cls(period, 1, values, ())


class RRule(WallClock):
    """A rule in a zone. `start` is the moment of its start, and callers leave out slots before it."""

    def __init__(self, rule: Rule, zone: str, start: int | None = None) -> None:
        self._days, self._times = Days.of(rule), _Times.of(rule)
        # As in cron, a job is at fixed times unless it runs in any hour or any minute.
        super().__init__(zone, is_fixed=not any(isinstance(part, range) for part in self._times.values[:2]))
        self.rule, self._start = rule, start
        self._origin = self._earliest = rule.start or 0
        if start is not None and not self._is_fixed:
            self._earliest -= DAY  # The clock may go back, to times before the start's, just after it.
        if rule.until is not None:
            # Later wall times than UNTIL's may have come before it, if the clock was set back.
            self._latest = rule.until + (DAY if rule.until_moment else 0)
        self._days_with_exclusions = {wall - wall % DAY for wall in rule.excluded_times}

    @classmethod
    def read(cls, text: str, zone: str, start: int | None) -> Self:
        """Read a stored rule."""
        return cls(read_rule(text, zone), zone, start)

    def describe(self) -> str:
        return f"{in_english(self.rule, self._days, self._times.values)} ({self.zone})"

    def after(self, moment: int) -> int | None:
        slot = super().after(moment) if moment < self._last_moment else None
        return slot if slot is not None and slot <= self._last_moment else None

    def latest(self, moment: int) -> int | None:
        return super().latest(min(moment, self._last_moment))

    def count(self, first: int, last: int) -> int:
        return super().count(first, min(last, self._last_moment))

    @cached_property
    def _last_moment(self) -> int:
        """When UNTIL or COUNT ends the rule. COUNT counts slots, with those that are excluded."""
        until = LAST_MOMENT if self.rule.until is None else from_wall(self.zone, self.rule.until)
        if self.rule.total is None:
            return self.rule.until_moment or until
        whole = self.rule._replace(total=None, excluded_times=frozenset(), excluded_days=frozenset())
        endless = RRule(whole, self.zone, self._start)
        moment = (from_wall(self.zone, self._origin) if self._start is None else self._start) - 1
        for _ in range(self.rule.total):
            if (slot := endless.after(moment)) is None:
                break
            moment = slot
        return moment

    def _days_in(self, month: Month) -> Sequence[int]:
        first, rule = month.start // DAY, self.rule
        days = self._days.between(first, first + month.length)
        if rule.interval > 1 and rule.frequency not in _PERIODS:
            origin = self._period(self._origin // DAY)[0]
            days = [day for day in days if (self._period(day)[0] - origin) % rule.interval == 0]
        return [day - first for day in days]

    def _times_on(self, midnight: int) -> Sequence[int]:
        rule, times = self.rule, self._times
        if midnight in rule.excluded_days:
            return ()
        if "BYSETPOS" in rule.by and rule.frequency not in _PERIODS:
            _, first, stop = self._period(midnight // DAY)
            found = _picked_times(self._days, times, rule.by["BYSETPOS"], first, stop).get(
                midnight // DAY, ()
            )
        else:
            found = _times_by_phase(times).get((self._origin - midnight) // times.period % times.interval, ())
        if midnight in self._days_with_exclusions:
            return [time for time in found if midnight + time not in rule.excluded_times]
        return found

    def _period(self, day: int) -> tuple[int, int, int]:
        return period_of(day, self.rule.frequency, self.rule.week_start)


@lru_cache(maxsize=512)
def _times_by_phase(times: _Times) -> Mapping[int, Sequence[int]]:
    """Return a day's times, by which of the day's periods is the first that INTERVAL lands on."""
    parts = [(size, values) for (_, size, _), values in zip(_TIME_PARTS, times.values, strict=True)]
    within = _sums(part for part in parts if part[0] < times.period)
    if times.positions:
        within = [within[place] for place in _places(times.positions, len(within))]
    found: dict[int, array[int]] = defaultdict(lambda: array("i"))
    for start in _sums(part for part in parts if part[0] >= times.period):
        found[start // times.period % times.interval].extend([start + time for time in within])
    return found


@lru_cache(maxsize=4096)
def _picked_times(
    days: Days, times: _Times, positions: tuple[int, ...], first: int, stop: int
) -> Mapping[int, Sequence[int]]:
    """Return, by day, the times that BYSETPOS picks from all those of a year, month or week."""
    matching, daily = days.between(first, stop), _times_by_phase(times)[0]
    picked = defaultdict(list)
    for place in _places(positions, len(matching) * len(daily)):
        picked[matching[place // len(daily)]].append(daily[place % len(daily)])
    return picked


def _sums(parts: Iterable[tuple[int, Sequence[int]]]) -> list[int]:
    return list(map(sum, product(*([size * value for value in values] for size, values in parts))))


def _places(positions: Sequence[int], size: int) -> list[int]:
    return sorted({n - 1 if n > 0 else size + n for n in positions if abs(n) <= size})
