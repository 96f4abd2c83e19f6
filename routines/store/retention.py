"""Keeps job records within their limits of age, count and memory. Long work yields after each page."""

import math
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence

from routines.model.states import ENDED
from routines.store.census import Census, Span, fair_shares
from routines.store.enqueued import Enqueued
from routines.store.history import History
from routines.store.link import Link
from routines.store.predecessors import Predecessors
from routines.store.rolls import LARGEST_PAGE
from routines.store.scripts import StorePart, script
from routines.store.vitals import Vitals
from routines.store.weighing import hash_bytes, sorted_set_bytes

_PAGE = 500
_KEPT_FOR_A_DAY = {"retired": "since", "removed": "since", "lengths": "since", "pauses": "until_"}
_ROUNDS = 5  # Each takes from other routines what the last could not delete.
_SLACK = 1.1  # A census reads the whole index, so between full runs it waits until there is much to delete.
# Parts of `maxmemory`: history's share, where it begins to give way, and what it may always have.
_SHARE, _TIGHT, _LEAST = 0.25, 0.8, 0.02
_LEAST_BYTES = 1_000_000
_MOST_BYTES = 1024**3  # History's share where Redis has no `maxmemory`.
_ROLL_BYTES, _ROLL_SHARE = 64 * 1024**2, 0.1  # Rolls take the lesser: these, or that part of `maxmemory`.


class Retention(StorePart):
    """Any number may run at once: each deletion names how much is to stay, not how much is to go."""

    def __init__(self, link: Link) -> None:
        super().__init__(link)
        self._history = History(link)
        self._spared: Counter[str] = Counter()  # By state, what the last census left above the limit.

    def trim(self, *, in_full: bool = True) -> Iterator[None]:
        """Unless `in_full`, act only if history is well over its count or its share of memory."""
        if in_full:
            for state in ENDED:
                while self._expire_jobs(state, _PAGE) == _PAGE:
                    yield
            room = min(_ROLL_BYTES, Vitals(self._link).memory()[1] * _ROLL_SHARE or _ROLL_BYTES)
            while self._trim_rolls(int(room / LARGEST_PAGE)):
                yield
            for hash, field in _KEPT_FOR_A_DAY.items():
                cursor = None
                while cursor != "0":
                    cursor = self._expire_fields(hash, field, cursor or "0")
                    yield
            Predecessors(self._link).forget_old()
        keep, is_tight = self._limit()
        is_strict = in_full or is_tight
        excess = self._excess(keep, Counter()) if is_strict else self._excess(keep * _SLACK, self._spared)
        # What waits for the archive cannot go, so it is no reason for a census each second.
        if excess.total() > (0 if is_strict else self._link.call("ZCARD", "unarchived")):
            yield from self._trim_largest(keep)
            keep, is_tight = self._limit()
            if is_tight:  # Even a fan-out's retry matters less than new work.
                yield from self._trim_largest(keep, spare_fan_outs=False)
        if self._link.call("EXISTS", "unarchived") and (most := self._affordable(self._rooms()[1])):
            yield from self._trim_largest(most, spare_fan_outs=False, may_drop=True)

    def _limit(self) -> tuple[int, bool]:
        """Return how many records of each outcome may stay, and whether Redis is too full to spare more."""
        keep, (share, most) = self._link.settings.keep_jobs, self._rooms()
        is_tight = bool(self._affordable(most) and Vitals(self._link).memory()[1])
        return min(keep, self._affordable(min(share, most)) or keep), is_tight

    def _affordable(self, room: float) -> int | None:
        """Return how many records of each outcome fit in the room, or None if all do."""
        if room == math.inf or room >= sum((counts := self._counts()).values()):
            return None
        return max(1, *fair_shares(counts, int(room)).values())

    def _rooms(self) -> tuple[float, float]:
        """Return how many records fit in history's share of memory, and how many in all that is spare."""
        used, most = Vitals(self._link).memory()
        if (not most and used < _MOST_BYTES) or not (ended := sum(self._counts().values())):
            return math.inf, math.inf
        weight = max(self.history_bytes() / max(self._link.call("HLEN", "jobs"), ended), 1)
        if not most:
            return _MOST_BYTES / weight, _MOST_BYTES / weight
        free = max(ended * weight + most * _TIGHT - used, most * _LEAST, _LEAST_BYTES)
        return max(most * _SHARE, _LEAST_BYTES) / weight, free / weight

    def history_bytes(self) -> float:
        """Estimate what job records take, with their details and indexes."""
        indexes = ["history", *self._history.indexes(ENDED)]
        records = sum(hash_bytes(self._link, key) for key in ("jobs", "details", "calls"))
        return records + sum(sorted_set_bytes(self._link, key) for key in indexes)

    def _counts(self) -> dict[str, int]:
        return dict(zip(ENDED, self._link.each("ZCARD", self._history.indexes(ENDED)), strict=True))

    def _excess(self, keep: float, spared: Counter[str]) -> Counter[str]:
        return +Counter({state: int(count - keep - spared[state]) for state, count in self._counts().items()})

    def _trim_largest(
        self, keep: int, *, spare_fan_outs: bool = True, may_drop: bool = False
    ) -> Iterator[None]:
        """Unless it `may_drop` them, records that wait for the archive stay."""
        census = Census(self._history, Enqueued(self._link))
        yield from census.take(spare_fan_outs=spare_fan_outs)
        limits = {state.value: keep + census.spared[state] for state in ENDED}
        for _ in range(_ROUNDS):
            if not (excess := self._excess(keep, census.spared).total()):
                break
            for page in _pages(census.cuts(excess)):
                rows = [(span.low, span.high, span.size + span.waiting, most) for span, most in page]
                for (span, _), low in zip(
                    page, self._trim(limits, rows, census.parents, may_drop), strict=True
                ):
                    span.low = low
                yield
        self._spared = census.spared

    @script("trim")
    def _trim(
        self,
        limits: Mapping[str, int],
        rows: Sequence[tuple[str, str, int, int]],
        spared: Sequence[str],
        may_drop: bool,
    ) -> list[str]: ...

    @script("expire_jobs")
    def _expire_jobs(self, state: str, limit: int) -> int: ...

    @script("trim_rolls")
    def _trim_rolls(self, most: int) -> int: ...

    @script("expire_fields")
    def _expire_fields(self, hash: str, field: str, cursor: str) -> str: ...


def _pages(cuts: Iterator[tuple[Span, int]]) -> Iterator[list[tuple[Span, int]]]:
    """Split and gather the cuts, so that each script looks at one page of records."""
    page, room = [], _PAGE
    for span, count in cuts:
        while count:
            taken = min(count, room)
            page.append((span, taken))
            count, room = count - taken, room - taken
            if not room:
                yield page
                page, room = [], _PAGE
    if page:
        yield page
