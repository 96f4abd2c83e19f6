"""The jobs that wait in the store, and what the gates go by. `lua/shared/waiting.lua` has the words."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple, TypedDict

from routines.model.batches import batched
from routines.model.routes import Limit, Wait
from routines.model.stored_job import StoredJob
from routines.store.fan_outs import FanOuts
from routines.store.history import History
from routines.store.jobs import Ready
from routines.store.link import pairs, under
from routines.store.scripts import StorePart, script

_SAMPLE = 20


class Waiting(NamedTuple):
    """Jobs that wait for the same thing, and whose they are."""

    wait: Wait
    limit: str | None  # None if more workers would help. `routines_agent_limit` goes by the empty name.
    jobs: int  # With the agents of a fan-out that have no child yet.


class Review(TypedDict):
    jobs: list[Ready]  # Those that still wait.
    entries: dict[str, str]  # By routine.
    has_moved: bool


class WaitingStore(StorePart):
    @script("declare_code")
    def declare_code(self, limits: Mapping[str, Limit], async_code: Mapping[str, bool]) -> None:
        """Tell the store what a beat's code declares."""

    def set_readers(self, processes: Mapping[str, int]) -> None:
        """Record how many processes read each queue. Any other has none."""
        stored = self._link.numbers("readers")
        changes = {**dict.fromkeys(stored, 0), **processes}.items() - stored.items()
        for page in batched(changes, 200):
            self._set_readers(dict(page))

    @script("set_readers")
    def _set_readers(self, processes: Mapping[str, int]) -> None: ...

    @script("review")
    def review(self) -> Review:
        """Ask the gates again for a page of the jobs that have long waited."""

    @script("reroute")
    def reroute(self, rows: Sequence[tuple[str, str, str]]) -> int:
        """Move jobs that have not started, each given as (id, old queue, new queue). Return how many."""

    def has_any(self) -> bool:
        return bool(self._link.call("EXISTS", "resources"))

    def some_queued(self, queue: str) -> list[StoredJob]:
        return History(self._link).read(self._link.call("ZRANDMEMBER", f"jobs:queued:{queue}", 200))

    def for_workers_and_limits(self) -> list[Waiting]:
        """Count the jobs of each wait list. The cost grows with the number of lists."""
        limits: dict[str, str | None] = {}
        for page in self._link.scan("ZSCAN", "resources", count=2000):
            resources = [name for name in page if name.startswith(("turn\t", "readers\t", "limit\t"))]
            rotas = self._link.each("ZRANGE", (f"rota:{name}" for name in resources), 0, -1)
            for resource, lists in zip(resources, rotas, strict=True):
                gate, name, *_ = resource.split("\t")
                limits.update(dict.fromkeys(lists, name if gate == "limit" else None))
        unmade, found = self.unmade_by_list(), []
        for names in batched(limits, 2000):
            sizes = self._link.send(*(self._link.command("ZLEXCOUNT", "waiting", *_within(n)) for n in names))
            for name, size in zip(names, sizes, strict=True):
                if size:
                    found.append(Waiting(Wait.read(name), limits[name], size + unmade[name]))
        return found

    def limit_awaited(self, waits_for: str, agent: str, names: Sequence[str]) -> str | None:
        """Return which of its limits a job's wait list stands in line for."""
        resources = [(name, whose) for name in ("", *names) for whose in (agent, "")]
        rotas = (f"rota:limit\t{name}\t{whose}" for name, whose in resources)
        places = self._link.each("ZSCORE", rotas, waits_for.partition("\n")[0])
        return next((name for (name, _), place in zip(resources, places, strict=True) if place), None)

    def permits(self, limit: str) -> tuple[int, int]:
        """Return how much is taken of a limit that all agents share: of `running`, and of its rate."""
        keys = (f"limit:permits:{limit}\t{suffix}" for suffix in ("", "\trate"))
        held, starts = self._link.each("ZCOUNT", keys, f"({self._link.now()}", "+inf")
        return held, starts

    def without_headway(self, since: int) -> list[tuple[Wait, int]]:
        """Return the lists that have longest had no turn, with when they last had one."""
        first = self._link.call("ZRANGEBYSCORE", "headway", "-inf", since, "WITHSCORES", "LIMIT", 0, _SAMPLE)
        return [(Wait.read(name), int(moment)) for name, moment in pairs(first).items()]

    def first_for_readers(self) -> Iterator[StoredJob]:
        """Yield a limited job of each queue for which such jobs are kept back, as no worker reads it."""
        for page in self._link.scan("ZSCAN", "resources", "MATCH", "readers\t*", count=2000):
            for resource in page:
                prefix = "limits" + resource.removeprefix("readers") + "\t"
                members = self._link.call("ZRANGEBYLEX", "waiting", *under(prefix), "LIMIT", 0, 1)
                yield from History(self._link).read([member[-36:] for member in members])

    def unmade_by_list(self) -> Counter[str]:
        fan_outs, counts = FanOuts(self._link), Counter[str]()
        parents = (parent["id"] for parent in fan_outs.unfinished() if "unmade" in parent)
        behind = {each.head: each.left for id in parents for each in fan_outs.lists(id) if each.head}
        for head in History(self._link).read(list(behind)):
            counts[head.get("waits_for", "").partition("\n")[0]] += behind[head["id"]]
        return counts


def _within(wait_list: str) -> tuple[str, str]:
    return under(f"{wait_list}\n")
