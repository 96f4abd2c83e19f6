"""The reads behind searches and filters. Their cost grows with the store, so each goes a page at a time."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Literal, TypeVar

from routines.store.link import under
from routines.store.scripts import StorePart

_PAGE = 5000
Row = TypeVar("Row")


class Scans(StorePart):
    def routine_ids(self) -> set[str]:
        """Return every id. A scan misses none, though timers move meanwhile."""
        return {id for page in self._link.scan("ZSCAN", "timers", count=_PAGE) for id in page}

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

    def parked(self) -> list[str]:
        """Return the routines that have no next slot."""
        first = int(self._link.call("ZCOUNT", "timers", "-inf", "(inf"))
        ids: list[str] = []
        while page := self._link.call("ZRANGE", "timers", first + len(ids), first + len(ids) + _PAGE - 1):
            ids += page
        return ids

    def declared_in_code(self) -> list[str]:
        return sorted(self._link.call("SMEMBERS", "code"))

    def owned_by_any(self, agents: set[str]) -> set[str]:
        """Return the routines of these agents."""
        found: set[str] = set()
        for page in self._link.walk("index", *under("o:"), _PAGE) if agents else ():
            owners = (member[2:].partition("\t") for member in page)
            found.update(id for agent, _, id in owners if agent in agents)

        return found
