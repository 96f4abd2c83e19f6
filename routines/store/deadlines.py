"""The slots whose deadline is to come or has passed, as `lua/shared/deadlines.lua` has them, and waivers."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import orjson

from routines.store.scripts import StorePart, script


class Slots(NamedTuple):
    first: int
    last: int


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
        late: Sequence[int] | None = None,
        slots: int | None = None,
        detail: str | None = None,
    ) -> None:
        """With no `deadline`, the routine is watched no longer. `slots` counts those that are `late`."""

    @script("rewatch_slots")
    def rewatch(self, routine: str, first: int, last: int, deadline: int) -> None: ...

    @script("narrow_overdue")
    def narrow(self, routine: str, seen: Sequence[int], last: int | None) -> None: ...

    @script("waive")
    def waive(self, routine: str, waiver: Mapping[str, object], change: Mapping[str, str | None]) -> None: ...

    def waivers(self, routine: str) -> list[Waiver]:
        return [Waiver(**each) for each in orjson.loads(self._link.call("HGET", "waivers", routine) or "[]")]


def _slots(text: str | None) -> Slots | None:
    return Slots(*orjson.loads(text)) if text else None
