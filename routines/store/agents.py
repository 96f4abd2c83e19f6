"""Agents. A record is "1" or "0" for active, followed by the metadata as JSON.

Their zones have keys of their own, which `lua/shared/zones.lua` describes.
"""

from collections.abc import Iterable, Iterator, Sequence
from heapq import merge
from itertools import groupby
from typing import Literal, NamedTuple

from routines.model.batches import batched
from routines.model.names import RETIRED
from routines.model.plans import Plan
from routines.schedule.local import Stay, read_stays
from routines.store.link import read_object, under
from routines.store.predecessors import Predecessors
from routines.store.scripts import StorePart, script
from routines.store.sources import Fence, fenced


class AgentRow(NamedTuple):
    """None keeps what is stored, and an empty text drops it."""

    id: str
    active: bool | None = None
    metadata: str | None = None
    zone: str | None = None
    weight: str | None = None
    limits: str | None = None


class Tenure(NamedTuple):
    """When an agent has been active, as `lua/shared/spells.lua` has it."""

    joined: int
    earlier: tuple[range, ...]

    @classmethod
    def read(cls, score: str, spells: str | None) -> "Tenure":
        return cls(int(float(score)), _read_spells(spells))

    def covers(self, moment: int) -> bool:
        return self.joined <= moment or any(moment in spell for spell in self.earlier)


def _read_spells(text: str | None) -> tuple[range, ...]:
    return tuple(range(*map(int, spell.split())) for spell in text.split("\t")) if text else ()


class AgentStore(StorePart):
    def save(
        self,
        agents: Sequence[AgentRow],
        *,
        dry_run: bool,
        sync: Fence | None = None,
    ) -> list[str]:
        """Return each outcome."""
        outcomes: list[str] = []
        for page in batched(agents, 1000):
            if not dry_run:
                Predecessors(self._link).set_aside([agent[0] for agent in page])
            rows = [
                (id, active is not None and str(int(active)), *(text is not None and text for text in texts))
                for id, active, *texts in page
            ]
            outcomes += fenced(self._save(rows, dry_run, sync))
        return outcomes

    @script("save_agents")
    def _save(
        self, rows: Sequence[tuple[str | bool, ...]], dry_run: bool, sync: Fence | None
    ) -> list[str] | None: ...

    def read(self, ids: Sequence[str]) -> list[tuple[bool, str] | None]:
        texts = self._link.many("HMGET", "agents", ids)
        return [(text[0] == "1", text[1:]) if text else None for text in texts]

    def stays(self, ids: Sequence[str]) -> list[list[Stay]]:
        return list(map(read_stays, self._link.many("HMGET", "agent_zones", ids)))

    def zones(self, ids: Sequence[str]) -> list[str | None]:
        return [stays[-1].zone or None for stays in self.stays(ids)]

    def plans(self, ids: Sequence[str]) -> list[Plan]:
        weights, limits = (self._link.many("HMGET", key, ids) for key in ("agent_weights", "agent_limits"))
        return list(map(Plan.read, weights, map(read_object, limits)))

    def ever_in(self, zones: Sequence[str], after: str | None) -> Iterator[str]:
        """Yield, in order, the agents that are in any of these zones or have been."""
        return (id for id, _ in groupby(merge(*(self._ever_in(zone, after) for zone in zones))))

    def _ever_in(self, zone: str, after: str | None) -> Iterator[str]:
        low, high = under(f"{zone}\t")
        low = low if after is None else f"({zone}\t{after}"
        for members in self._link.walk("zone_agents", low, high):
            yield from (member[len(zone) + 1 :] for member in members)

    def active(self, ids: Sequence[str]) -> list[str]:
        return [id for id, agent in zip(ids, self.read(ids), strict=True) if agent and agent[0]]

    def presence(self, ids: Sequence[str]) -> dict[str, bool]:
        """Return True for those that are active, and False for those that a sync has retired meanwhile."""
        found = dict.fromkeys(ids, True)
        for page in batched(ids, 2000):
            for id, reason in self._find_inactive(page).items():
                if reason == RETIRED:
                    found[id] = False
                else:
                    del found[id]
        return found

    @script("find_inactive")
    def _find_inactive(self, ids: Sequence[str]) -> dict[str, str]: ...

    def joined_between(self, after: int, last: int) -> dict[str, Tenure]:
        """Return the agents that were added or switched on in that time, each with its tenure."""
        found: dict[str, Tenure] = {}
        start, end = self._link.send(*(self._link.command("ZCOUNT", "joined", 0, at) for at in (after, last)))
        for place in range(start, end, 5000):
            flat = self._link.call("ZRANGE", "joined", place, min(place + 5000, end) - 1, "WITHSCORES")
            spells = self._link.many("HMGET", "spells", flat[::2])
            found.update(zip(flat[::2], map(Tenure.read, flat[1::2], spells), strict=True))
        return found

    def left_since(self, moment: int, ids: Sequence[str]) -> list[str]:
        """Return those that were active at that moment, and have been switched off since."""
        spells = zip(ids, map(_read_spells, self._link.many("HMGET", "spells", ids)), strict=True)
        return [id for id, earlier in spells if any(moment in spell for spell in earlier)]

    def returned(self) -> set[str]:
        """Return the agents that are back in their source, and whose slots have yet to be made up."""
        return {id for page in self._link.scan_members("returned") for id in page}

    def forget_returned(self, ids: Iterable[str]) -> None:
        for page in batched(ids, 5000):
            self._link.call("SREM", "returned", *page)

    def pages(self, after: str | None, size: int) -> Iterator[list[str]]:
        while ids := self.ids(after=after, limit=size):
            yield ids
            after = ids[-1]

    def ids(self, *, prefix: str = "", after: str | None = None, offset: int = 0, limit: int) -> list[str]:
        low, high = under(f"a:{prefix}")
        low = low if after is None else f"(a:{after}"
        members = self._link.call("ZRANGEBYLEX", "index", low, high, "LIMIT", offset, limit)
        return [member[2:] for member in members]

    def count(self, prefix: str = "") -> int:
        return int(self._link.call("ZLEXCOUNT", "index", *under(f"a:{prefix}")))

    def count_through(self, last: str) -> int:
        return int(self._link.call("ZLEXCOUNT", "index", "[a:", f"[a:{last}"))

    def owned_counts(self, ids: Sequence[str]) -> list[int]:
        return self._link.send(*(self._link.command("ZLEXCOUNT", "index", *under(f"o:{id}\t")) for id in ids))

    def active_pages(self, after: str | None, size: int) -> Iterator[list[str]]:
        return map(self.active, self.pages(after, size))

    @script("delete_agent")
    def delete(self, id: str, *, is_erased: bool = False) -> Literal["deleted", "missing", "owner"]: ...
