"""The five fields of a cron expression: reading them, and writing them in one canonical form.

A field's values are the bits of an integer. Expressions rarely repeat, but their fields and the
comma-separated terms of those do, so both are cached.
"""

import re
from collections.abc import Callable, Sequence
from functools import cache, lru_cache
from typing import Self

from routines.errors import InvalidInput, suggestion
from routines.schedule import cron_days

_CACHED = 8192
_TERM = re.compile(r"(?:\*|(?P<low>\w+)(?:-(?P<high>\w+))?)(?:/(?P<step>\d+))?", re.ASCII)
_HASHED = re.compile(r"h(?:\((?P<low>\w+)-(?P<high>\w+)\))?(?:/(?P<step>\d+))?", re.ASCII)
_SHORTEST_STEPPED = 5  # Fewer values read better as a list.

_MONTHS = "january february march april may june july august september october november december"
_WEEKDAYS = "sunday monday tuesday wednesday thursday friday saturday"


class Field:
    """One position in an expression. Text passed to it is in lower case.

    `matches(text)` gives the minutes of an hour, the hours of a day (as the bits of their first minutes)
    or the days (see cron_days) that the text stands for. `canonical(text)` gives its one spelling.
    """

    def __init__(
        self,
        index: int,
        label: str,
        low: int,
        high: int,
        matches_of_value: Callable[[int], int],
        names: Sequence[str] = (),
    ) -> None:
        self.index, self.label, self.low, self.high = index, label, low, high
        self.every = (2 << high) - (1 << low)
        self._numbers = {name[:size]: n for n, name in enumerate(names, low) for size in (3, None)}
        self._matches_of_value = cache(matches_of_value)
        self._term_values = lru_cache(_CACHED)(self._read_term)
        self._term_matches = lru_cache(_CACHED)(self._match_term)
        self._hashed_range = lru_cache(_CACHED)(self._read_hashed)
        self.matches = lru_cache(_CACHED)(self._match)
        self.canonical = lru_cache(_CACHED)(self._rewrite)

    def values(self, text: str) -> int:
        values = 0
        for term in text.split(","):
            values |= self._term_values(term)
        return values

    def write(self, values: int, wildcard: bool) -> str:
        """Spell the values, with a leading `*` if and only if `wildcard`: the rules depend on it."""
        if not wildcard:
            return self._write_plain(values)
        for step in range(1, self.high - self.low + 2):
            stepped = _stepped(self.low, self.high, step)
            if values & stepped == stepped:
                break
        head = "*" if step == 1 else f"*/{step}"
        rest = values & ~stepped
        return f"{head},{self._write_plain(rest)}" if rest and step > 1 else head

    def listed(self, values: int) -> str:
        """Spell the values as numbers and ranges, without steps."""
        terms = []
        while values:
            lowest = values & -values
            rest = values & (values + lowest)  # The carry clears the lowest run of ones.
            first, last = lowest.bit_length() - 1, (values ^ rest).bit_length() - 1
            terms.append(_run(first, last))
            values = rest
        return ",".join(terms)

    def resolve(self, text: str, draw: int) -> str:
        """Replace each `H` term by the values that the number `draw` picks."""
        terms = text.split(",")
        for place, term in enumerate(terms):
            if term.startswith("h"):
                low, high, step = self._hashed_range(term)
                first = low + draw % min(step, high - low + 1)
                terms[place] = f"{first}-{high}/{step}" if first + step <= high else str(first)
        return ",".join(terms)

    def _rewrite(self, text: str) -> str:
        return self.write(self.values(text), text[0] == "*")

    def _match(self, text: str) -> int:
        matches = 0
        for term in text.split(","):
            matches |= self._term_matches(term)
        return matches

    def _match_term(self, term: str) -> int:
        matches = 0
        for value in members(self._term_values(term)):
            matches |= self._matches_of_value(value)
        return matches

    def _write_plain(self, values: int) -> str:
        if (size := values.bit_count()) >= _SHORTEST_STEPPED:
            first, last = (values & -values).bit_length() - 1, values.bit_length() - 1
            step = (last - first) // (size - 1)
            if step > 1 and values == _stepped(first, last, step):
                return f"{first}-{last}/{step}"
        return self.listed(values)

    def _read_term(self, term: str) -> int:
        from croniter import croniter  # Slow to import, and many processes never read a cron string.

        parts = _TERM.fullmatch(term)
        if not parts:
            raise self._unreadable(term)
        low, high = self.low, self.high
        if parts["low"]:
            low = self._number(parts["low"])
            if parts["high"] or not parts["step"]:
                high = self._number(parts["high"] or parts["low"])
        step = self._step(parts["step"] or "1")
        low, high = self._bounds(low, high)
        fields = ["*"] * 5
        # croniter reads a range with equal ends, such as 9-9, as the whole field.
        fields[self.index] = str(low) if low == high else f"{low}-{high}/{step}"
        expanded = croniter.expand(" ".join(fields))[0][self.index]
        return self.every if expanded == ["*"] else sum(1 << value for value in expanded)

    def _read_hashed(self, term: str) -> tuple[int, int, int]:
        parts = _HASHED.fullmatch(term)
        if not parts:
            raise self._refusal(f"{term!r} is not one of H, H/n, H(a-b) and H(a-b)/n")
        low, high = self.low, self.high
        if parts["low"]:
            low, high = self._number(parts["low"]), self._number(parts["high"])
        elif self is DAY and not parts["step"]:
            high = 28  # So that no month is left out.
        if low > high:
            raise self._refusal(f"the range in {term!r} runs backwards")
        return low, high, self._step(parts["step"]) if parts["step"] else high - low + 1

    def _bounds(self, low: int, high: int) -> tuple[int, int]:
        return low, high

    def _number(self, word: str) -> int:
        if word in self._numbers:
            return self._numbers[word]
        if not (word.isascii() and word.isdigit()):
            raise self._unreadable(word)
        high = 7 if self is WEEKDAY else self.high
        if not self.low <= int(word) <= high:
            raise self._refusal(f"{word} is outside {self.low}-{high}")
        return int(word)

    def _step(self, digits: str) -> int:
        size = self.high - self.low + 1
        if not 1 <= int(digits) <= size:
            raise self._refusal(f"step {digits} is outside 1-{size}; for a fixed interval use `every`")
        return int(digits)

    def _unreadable(self, term: str) -> InvalidInput:
        return self._refusal(f"{term!r} is not a value, range or step{suggestion(term, self._numbers)}")

    def _refusal(self, problem: str) -> InvalidInput:
        return InvalidInput(f"cron: {self.label} {problem}")


class _Month(Field):
    def write(self, values: int, wildcard: bool) -> str:
        return super().write(values, values == self.every)  # No rule depends on this field's `*`.


class _DayField(Field):
    """A field that also takes `?`, and terms that match once a month. Those follow its plain values."""

    def with_monthly(self, terms: dict[str, tuple[str, str]]) -> Self:
        """Accept these terms, each given with the day of month and weekday that croniter knows it by."""
        self._monthly = dict(enumerate(terms, self.high + 1))
        self._monthly_values = {term.lower(): 1 << value for value, term in self._monthly.items()}
        plain = self._matches_of_value

        def matches(value: int) -> int:
            if value <= self.high:
                return plain(value)
            return cron_days.once_a_month(*terms[self._monthly[value]])

        self._matches_of_value = cache(matches)
        return self

    def listed(self, values: int) -> str:
        plain = values & self.every
        if plain == values:
            return super().listed(values)
        monthly = ",".join(self._monthly[value] for value in members(values ^ plain))
        return f"{super().listed(plain)},{monthly}" if plain else monthly

    def _write_plain(self, values: int) -> str:
        return self.listed(values) if values > self.every else super()._write_plain(values)

    def _rewrite(self, text: str) -> str:
        return super()._rewrite("*" if text == "?" else text)

    def _read_term(self, term: str) -> int:
        return self._monthly_values.get(term.lower()) or super()._read_term(term)


class _Weekday(_DayField):
    _MONTHLY = re.compile(r"(?P<day>\w+?)(?P<which>#\d+|l)|l(?P<last>\d)", re.ASCII | re.IGNORECASE)

    def _read_term(self, term: str) -> int:
        if parts := self._MONTHLY.fullmatch(term):
            weekday = self._number(parts["day"] or parts["last"]) % 7
            term = f"{weekday}{parts['which'] or 'l'}".lower()
            if term not in self._monthly_values:
                raise self._refusal(f"{parts[0]!r} needs a week from 1 to 5 after the #")
        return super()._read_term(term)

    def _bounds(self, low: int, high: int) -> tuple[int, int]:
        return (0, 6) if (low, high) == (0, 7) else (low % 7, high % 7)


def members(values: int) -> list[int]:
    return [value for value in range(values.bit_length()) if values >> value & 1]


@lru_cache(_CACHED)
def _stepped(first: int, last: int, step: int) -> int:
    return sum(1 << value for value in range(first, last + 1, step))


@cache
def _run(first: int, last: int) -> str:
    return str(first) if first == last else f"{first}{',' if last == first + 1 else '-'}{last}"


_MONTHLY_WEEKDAYS = {
    **{f"{day}#{week}": ("*", f"{day}#{week}") for day in range(7) for week in range(1, 6)},
    **{f"{day}L": ("*", f"L{day}") for day in range(7)},
}

MINUTE = Field(0, "minute", 0, 59, lambda minute: 1 << minute)
HOUR = Field(1, "hour", 0, 23, lambda hour: 1 << 60 * hour)
DAY = _DayField(2, "day of month", 1, 31, cron_days.on_day).with_monthly({"L": ("L", "*")})
MONTH = _Month(3, "month", 1, 12, cron_days.in_month, _MONTHS.split())
WEEKDAY = _Weekday(4, "weekday", 0, 6, cron_days.on_weekday, _WEEKDAYS.split()).with_monthly(
    _MONTHLY_WEEKDAYS
)
FIELDS = (MINUTE, HOUR, DAY, MONTH, WEEKDAY)


def either_day(day: str, weekday: str) -> bool:
    """Whether one of the two day fields is enough. As in Debian's cron, it is unless one starts with `*`."""
    return day[0] != "*" and weekday[0] != "*"


def matching_days(day: str, month: str, weekday: str, both_days: bool = False) -> int:
    days, weekdays = DAY.matches(day), WEEKDAY.matches(weekday)
    either = not both_days and either_day(day, weekday)
    return (days | weekdays if either else days & weekdays) & MONTH.matches(month)
