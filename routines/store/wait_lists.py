"""Counts and pages of the jobs that wait for workers or limits. The work is bounded, however many wait.

A span is how some members of the index `waiting` start: those of one wait list, or of all that are alike.
"""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import islice
from typing import NamedTuple

from routines.model.batches import batched
from routines.model.routes import Wait
from routines.model.stored_job import StoredJob
from routines.store.fan_outs import FanOuts
from routines.store.history import History
from routines.store.link import under
from routines.store.scripts import StorePart, script

MOST_LISTS = 500
_FEWEST_LISTS = 3  # Of each kind, however many kinds there are.
_MOST_SCANS = 5


class Waiting(NamedTuple):
    """Jobs that wait for the same thing, and whose they are."""

    wait: Wait
    limit: str | None  # None if more workers would help. `routines_agent_limit` goes by the empty name.
    jobs: int  # With the agents of a fan-out that have no child yet.
    is_rest: bool = False  # They are of the many lists that were not looked at one by one.


def owner_name(agent: str, routine: str) -> str:
    return f"r:{routine}" if routine else f"a:{agent}"


class WaitLists(StorePart):
    """An `owner` is "a:" and an agent, or "r:" and a fan-out's routine. None stands for all."""

    def count(self) -> list[Waiting]:
        """Count them all. Past `MOST_LISTS`, the rest are divided among limits as those lists are."""
        kinds = [*self._kinds("turn"), *self._kinds("limits")]
        most = max(MOST_LISTS // max(len(kinds), 1), _FEWEST_LISTS)
        counted = [each for some in batched(kinds, 100) for each in self._count(some, most)]
        sizes = {name: size for _, lists in counted for name, size in lists}
        found = self._described(Counter(sizes) + self.unmade())
        rests = []
        for total, lists in counted:
            rest, shares = total - sum(size for _, size in lists), len(lists)
            for limit, share in Counter(found[name].limit for name, _ in lists).items() if rest else ():
                jobs = rest * share // shares
                rest, shares = rest - jobs, shares - share
                rests.append(Waiting(Wait(*found[lists[0][0]].wait[:2]), limit, jobs, is_rest=True))
        return [*found.values(), *rests]

    def count_for(self, owners: Sequence[str]) -> list[Waiting]:
        names = [
            kind + owner for gate in ("turn", "limits") for kind in self._kinds(gate) for owner in owners
        ]
        sizes, unmade = self.sizes([f"{name}\n" for name in names]), self.unmade()
        found = {name: size + unmade[name] for name, size in zip(names, sizes, strict=True) if size}
        return list(self._described(found).values())

    def unmade(self) -> Counter[str]:
        """Count, by the list that they are to join, the children that have no record yet."""
        fan_outs, counts = FanOuts(self._link), Counter[str]()
        parents = (parent["id"] for parent in fan_outs.unfinished() if "unmade" in parent)
        behind = {each.head: each.left for id in parents for each in fan_outs.lists(id) if each.head}
        for head in History(self._link).read(list(behind)):
            if (name := head.get("waits_for", "").partition("\n")[0]).startswith(("turn\t", "limits\t")):
                counts[name] += behind[head["id"]]
        return counts

    def limits_awaited(self, lists: Iterable[str]) -> dict[str, str]:
        """Return the limit that each list stands in line for, if it does for one."""
        places = [
            (name, limit, whose)
            for name in lists
            if name.startswith("limits\t")
            for limit in ("", *filter(None, name.split("\t")[2].split(",")))
            for whose in {Wait.read(name).agent, ""}
        ]
        asked = (
            self._link.command("ZSCORE", f"rota:limit\t{limit}\t{whose}", n) for n, limit, whose in places
        )
        scores = zip(places, self._link.send(*asked), strict=True)
        return {name: limit for (name, limit, _), score in scores if score}

    def first_for_readers(self) -> list[StoredJob]:
        """Return a limited job of each queue for which such jobs are kept back, as no worker reads it."""
        rotas = self._link.each("ZRANGE", (f"rota:{name}" for name in self._readers_awaited()), 0, 0)
        return History(self._link).read(
            [id for rota in rotas if rota for id in self.ids(f"{rota[0]}\n", 0, 1)]
        )

    def for_workers(self, owner: str | None) -> tuple[list[str], bool]:
        """Return the spans, and whether there may be more."""
        turns = [kind if owner is None else f"{kind}{owner}\n" for kind in self._kinds("turn")]
        if owner is not None:
            return turns + [span for span, limit in self._limited(owner) if limit is None], False
        unread, is_partial = self._in_line_for([self._readers_awaited()])
        return turns + unread, is_partial

    def for_limits(self, owner: str | None, limit: str | None, *, is_shared: bool) -> tuple[list[str], bool]:
        """Likewise, for one limit or any. One that all agents share has a single resource to look at."""
        if owner is None and is_shared:
            return self._in_line_for([[f"limit\t{limit}\t"]])
        if owner is None:
            pattern = "limit\t*" if limit is None else f"limit\t{limit}\t*"
            return self._in_line_for(
                self._link.scan("ZSCAN", "resources", "MATCH", pattern, count=MOST_LISTS)
            )
        found = self._limited(owner)
        return [span for span, name in found if name is not None and limit in (None, name)], False

    def sizes(self, spans: Sequence[str]) -> list[int]:
        return self._link.send(*(self._link.command("ZLEXCOUNT", "waiting", *under(span)) for span in spans))

    def ids(self, span: str, offset: int, limit: int) -> list[str]:
        members = self._link.call("ZRANGEBYLEX", "waiting", *under(span), "LIMIT", offset, limit)
        return [member[-36:] for member in members]

    def _kinds(self, gate: str) -> Iterator[str]:
        """Yield the names of a gate's wait lists without their owners. There are a few for each queue."""
        low, high = under(f"{gate}\t")
        while first := self._link.call("ZRANGEBYLEX", "waiting", low, high, "LIMIT", 0, 1):
            yield (kind := first[0].partition("\n")[0].rpartition("\t")[0] + "\t")
            low = under(kind)[1]

    def _readers_awaited(self) -> list[str]:
        """Name the resources for which limited jobs would wait, if their queues had no reader."""
        return sorted({"readers\t" + Wait.read(kind).queue for kind in self._kinds("limits")})

    def _limited(self, owner: str) -> Iterator[tuple[str, str | None]]:
        names = [kind + owner for kind in self._kinds("limits")]
        limits = self.limits_awaited(names)
        return ((f"{name}\n", limits.get(name)) for name in names)

    def _described(self, sizes: Mapping[str, int]) -> dict[str, Waiting]:
        limits = self.limits_awaited(sizes)
        return {name: Waiting(Wait.read(name), limits.get(name), size) for name, size in sizes.items()}

    @script("count_waiting")
    def _count(self, kinds: Sequence[str], most: int) -> list[tuple[int, list[tuple[str, int]]]]: ...

    def _in_line_for(self, resources: Iterable[Iterable[str]]) -> tuple[list[str], bool]:
        lists: list[str] = []
        pages = iter(resources)
        for page in islice(pages, _MOST_SCANS):
            for rota in self._link.each("ZRANGE", (f"rota:{name}" for name in page), 0, MOST_LISTS):
                lists += rota
            if len(lists) >= MOST_LISTS:
                break
        is_partial = len(lists) > MOST_LISTS or next(pages, None) is not None
        return sorted({f"{name}\n" for name in lists[:MOST_LISTS]}), is_partial
