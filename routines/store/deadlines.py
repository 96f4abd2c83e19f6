"""The slots whose deadline is to come or has passed, as `lua/shared/deadlines.lua` has them, and waivers."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple, TypedDict

import orjson

from routines.store.scripts import StorePart, script


class Slots(NamedTuple):
    first: int
    last: int


class Verdict(TypedDict, total=False):
    late: tuple[int, int]  # The first and the last of the slots that have missed their deadline.
    slots: int  # How many have.
    detail: str
    excused: tuple[int, int]  # Likewise of those that may yet, if an agent comes back.


class Waiver(NamedTuple):
    first: int
    last: int
    note: str
    by: str
    at: int


class Deadlines(StorePart):
    def due(self, now: int, limit: int) -> list[str]:
        """Return routines with a slot whose deadline has come, and that no beat has judged."""
        return list(self._link.call("ZRANGEBYSCORE", "deadlines", "-inf", now, "LIMIT", 0, limit))

    def unjudged(self, routine: str) -> Slots | None:
        return _slots(self._link.call("HGET", "deadline_slots", routine))

    def overdue(self, routine: str) -> Slots | None:
        return _slots(self._link.call("HGET", "overdue", routine))

    def overdue_routines(self) -> Iterator[str]:
        return (id for page in self._link.scan("HSCAN", "overdue", count=100) for id in page)

    def excused(self, routine: str) -> Slots | None:
        return _slots(self._link.call("HGET", "excused", routine))

    def routines_to_review(self) -> Iterator[str]:
        yield from self.overdue_routines()
        yield from (id for page in self._link.scan("HSCAN", "excused", count=100) for id in page)

    def has_any_to_review(self) -> bool:
        return any(self._link.send(*(self._link.command("EXISTS", key) for key in ("overdue", "excused"))))

    def overdue_count(self) -> int:
        return int(self._link.call("HLEN", "overdue"))

    @script("judge_slots")
    def judge(
        self,
        routine: str,
        *,
        first: int | None = None,
        through: int | None = None,
        following: int | None = None,
        is_on_grid: bool = False,
        deadline: int | None = None,
        verdict: Verdict | None = None,
    ) -> None:
        """With no `deadline`, the routine is watched no longer."""

    @script("rewatch_slots")
    def rewatch(self, routine: str, first: int, last: int, deadline: int) -> None: ...

    @script("narrow_overdue")
    def narrow(
        self, routine: str, seen: Sequence[int], last: int | None, excused: Sequence[int] | None
    ) -> None: ...

    @script("rejudge_excused")
    def rejudge(self, routine: str, seen: Sequence[int], verdict: Verdict) -> None: ...

    @script("waive")
    def waive(self, routine: str, waiver: Mapping[str, object], change: Mapping[str, str | None]) -> None: ...

    def waivers(self, routine: str) -> list[Waiver]:
        return [Waiver(**each) for each in orjson.loads(self._link.call("HGET", "waivers", routine) or "[]")]


def _slots(text: str | None) -> Slots | None:
    return Slots(*orjson.loads(text)) if text else None
