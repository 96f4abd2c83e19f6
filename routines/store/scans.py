"""The reads behind searches and filters. Their cost grows with the store, so each goes a page at a time."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Literal, TypeVar

from routines.store.link import read_object, under
from routines.store.scripts import StorePart

_PAGE = 5000
Row = TypeVar("Row")


class Scans(StorePart):
    def routine_ids(self) -> list[str]:
        """Return every id, in order. Each page is sorted while Redis reads the next."""
        return sorted(self.sift("routines", _sorted_ids))

    def some_routine_ids(self, cursor: int, count: int) -> tuple[int, list[str]]:
        """Return the next cursor, which is 0 at the end, and about `count` ids."""
        further, flat = self._link.call("ZSCAN", "timers", cursor, "COUNT", count)
        return int(further), flat[::2]

    def last_skipped(self, routines: list[str]) -> list[int]:
        """Return each routine's latest skipped slot, or -1."""
        texts = self._link.each("LINDEX", (f"skips:{id}" for id in routines), 0)
        return [(read_object(text) or {}).get("last", -1) for text in texts]

    def sift(
        self, key: Literal["routines", "agents"], keep: Callable[[list[str]], Iterator[Row]]
    ) -> list[Row]:
        """Return what `keep` makes of each page of a hash, in which each id is followed by its stored text.

        It is given one page while Redis reads the next, which saves a search a third of its time.
        """
        kept: list[Row] = []
        cursor, page = None, list[str]()
        while cursor != "0":
            read = self._link.command("HSCAN", key, cursor or 0, "COUNT", 1000)
            ((cursor, page),) = self._link.send(read, meanwhile=partial(kept.extend, keep(page)))
        return [*kept, *keep(page)]

    def rows(self, key: Literal["routines", "agents"], ids: Sequence[str]) -> list[str]:
        """Return those of these that are stored, as a page like those of `sift`."""
        found = zip(ids, self._link.many("HMGET", key, ids), strict=True)
        return [part for row in found if row[1] for part in row]

    def parked(self) -> list[str]:
        """Return the routines that have no next slot."""
        first = int(self._link.call("ZCOUNT", "timers", "-inf", "(inf"))
        ids: list[str] = []
        while page := self._link.call("ZRANGE", "timers", first + len(ids), first + len(ids) + _PAGE - 1):
            ids += page
        return ids

    def owned_by_any(self, agents: set[str]) -> set[str]:
        """Return the routines of these agents."""
        found: set[str] = set()
        for page in self._link.walk("index", *under("o:"), _PAGE) if agents else ():
            owners = (member[2:].partition("\t") for member in page)
            found.update(id for agent, _, id in owners if agent in agents)

        return found


def _sorted_ids(page: list[str]) -> Iterator[str]:
    yield from sorted(page[::2])
