"""The five fields of a cron expression: reading them, and writing them in one canonical form.

A field's values are the bits of an integer. Expressions rarely repeat, but their fields and the
comma-separated terms of those do, so both are cached.
"""

import re
from calendar import monthrange
from collections.abc import Sequence
from functools import lru_cache

from croniter import croniter

from routines.errors import InvalidInput, suggestion

_CACHED = 8192
_TERM = re.compile(r"(?:\*|(?P<low>\w+)(?:-(?P<high>\w+))?)(?:/(?P<step>\d+))?", re.ASCII)
_HASHED = re.compile(r"h(?:\((?P<low>\w+)-(?P<high>\w+)\))?(?:/(?P<step>\d+))?", re.ASCII)
_MONTHLY_WEEKDAY = re.compile(r"(?P<day>\w+?)(?P<which>#\d+|l)|l(?P<last>\d)", re.ASCII)
_SHORTEST_STEPPED = 5  # Fewer values read better as a list.

MONTH_NAMES = "january february march april may june july august september october november december"
WEEKDAY_NAMES = "sunday monday tuesday wednesday thursday friday saturday"


class Field:
    """One position in an expression. Text passed to it is in lower case.

    `values(text)` gives what the text stands for, and `canonical(text)` its one spelling. The `monthly`
    terms, which match once a month, are numbered after the field's plain values.
    """

    def __init__(
        self, index: int, label: str, low: int, high: int, names: str = "", monthly: Sequence[str] = ()
    ) -> None:
        self.index, self.label, self.low, self.high = index, label, low, high
        self.every = (2 << high) - (1 << low)
        self._numbers = {name[:size]: n for n, name in enumerate(names.split(), low) for size in (3, None)}
        self._monthly = dict(enumerate(monthly, high + 1))
        self._monthly_values = {term: 1 << value for value, term in self._monthly.items()}
        self._term_values = lru_cache(_CACHED)(self._read_term)
        self._hashed_range = lru_cache(_CACHED)(self._read_hashed)
        self.values = lru_cache(_CACHED)(self._read)
        self.canonical = lru_cache(_CACHED)(self._rewrite)

    def write(self, values: int, wildcard: bool) -> str:
        """Spell the values, with a leading `*` if and only if `wildcard`: the rules depend on it."""
        if self is MONTH:  # No rule depends on this field's `*`.
            wildcard = values == self.every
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
        monthly = [self._monthly[value] for value in members(values & ~self.every)]
        terms, values = [], values & self.every
        while values:
            lowest = values & -values
            rest = values & (values + lowest)  # The carry clears the lowest run of ones.
            first, last = lowest.bit_length() - 1, (values ^ rest).bit_length() - 1
            terms.append(str(first) if first == last else f"{first}{',' if last == first + 1 else '-'}{last}")
            values = rest
        return ",".join(terms + monthly)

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
        text = "*" if text == "?" and self._monthly else text
        return self.write(self.values(text), text[0] == "*")

    def _read(self, text: str) -> int:
        values = 0
        for term in text.lower().split(","):
            values |= self._term_values(term)
        return values

    def _write_plain(self, values: int) -> str:
        if (size := values.bit_count()) >= _SHORTEST_STEPPED and values <= self.every:
            first, last = (values & -values).bit_length() - 1, values.bit_length() - 1
            step = (last - first) // (size - 1)
            if step > 1 and values == _stepped(first, last, step):
                return f"{first}-{last}/{step}"
        return self.listed(values)

    def _read_term(self, term: str) -> int:
        if self is WEEKDAY and (parts := _MONTHLY_WEEKDAY.fullmatch(term)):
            spelling = f"{self._number(parts['day'] or parts['last']) % 7}{parts['which'] or 'l'}".upper()
            if spelling not in self._monthly_values:
                raise self._refusal(f"{term!r} needs a week from 1 to 5 after the #")
            return self._monthly_values[spelling]
        if term.upper() in self._monthly_values:
            return self._monthly_values[term.upper()]
        parts = _TERM.fullmatch(term)
        if not parts:
            raise self._unreadable(term)
        low, high = self.low, self.high
        if parts["low"]:
            low = self._number(parts["low"])
            if parts["high"] or not parts["step"]:
                high = self._number(parts["high"] or parts["low"])
        step = self._step(parts["step"] or "1")
        if self is WEEKDAY:
            low, high = (0, 6) if (low, high) == (0, 7) else (low % 7, high % 7)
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


@lru_cache(_CACHED)
def members(values: int) -> tuple[int, ...]:
    """Return the values whose bits are set, in order."""
    return tuple(value for value in range(values.bit_length()) if values >> value & 1)


@lru_cache(_CACHED)
def _stepped(first: int, last: int, step: int) -> int:
    return sum(1 << value for value in range(first, last + 1, step))


_MONTHLY_WEEKDAYS = [f"{day}#{week}" for day in range(7) for week in range(1, 6)]
_MONTHLY_WEEKDAYS += [f"{day}L" for day in range(7)]

MINUTE = Field(0, "minute", 0, 59)
HOUR = Field(1, "hour", 0, 23)
DAY = Field(2, "day of month", 1, 31, monthly=["L"])
MONTH = Field(3, "month", 1, 12, MONTH_NAMES)
WEEKDAY = Field(4, "weekday", 0, 6, WEEKDAY_NAMES, _MONTHLY_WEEKDAYS)
FIELDS = (MINUTE, HOUR, DAY, MONTH, WEEKDAY)


def either_day(day: str, weekday: str) -> bool:
    """Whether one of the two day fields is enough. As in Debian's cron, it is unless one starts with `*`."""
    return day[0] != "*" and weekday[0] != "*"


@lru_cache(_CACHED)
def matching_days(day: str, weekday: str, both_days: bool, first_weekday: int, length: int) -> Sequence[int]:
    """Return the matching days, counted from 0, of a month that starts on `first_weekday` (Monday is 0)."""
    days, weekdays = DAY.values(day), WEEKDAY.values(weekday)
    combine = any if not both_days and either_day(day, weekday) else all
    return [
        n
        for n, (a, b) in enumerate(_terms_by_day(first_weekday, length))
        if combine((a & days, b & weekdays))
    ]


@lru_cache(_CACHED)
def has_a_date(day: str, month: str, weekday: str) -> bool:
    """Whether any date matches, in a leap year or another."""
    lengths = {
        monthrange(year, number)[1] for number in members(MONTH.values(month)) for year in (2000, 2001)
    }
    return any(matching_days(day, weekday, False, first, length) for first in range(7) for length in lengths)


@lru_cache
def _terms_by_day(first_weekday: int, length: int) -> list[tuple[int, int]]:
    """Return, for each day of such a month, the values of the two day fields that name it."""
    terms = []
    for day in range(1, length + 1):
        weekday = (first_weekday + day) % 7
        last = f",{weekday}L" if day + 7 > length else ""
        weekdays = WEEKDAY.values(f"{weekday},{weekday}#{(day + 6) // 7}{last}")
        terms.append((DAY.values(f"{day},L" if day == length else str(day)), weekdays))
    return terms
