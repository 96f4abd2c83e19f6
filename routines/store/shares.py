"""Reads the jobs that wait their turn in the store, and the limits that they wait for."""

from collections import Counter
from typing import NamedTuple

from routines.model.routes import read_share
from routines.store.scripts import StorePart

_SOONEST = 500  # Those whose queue no worker reads are looked at most often, so they are among these.


class Waiting(NamedTuple):
    for_workers: Counter[str]  # By queue.
    for_limits: Counter[str]  # By queue. More workers would not start these any sooner.
    by_limit: Counter[str]  # `routines_agent_limit` goes by the empty name.


class ShareStore(StorePart):
    def waiting(self) -> Waiting:
        """Count the jobs that wait in shares. The cost grows with the shares that have any."""
        found, awaited = Waiting(Counter(), Counter(), Counter()), self._awaited()
        for page in self._link.scan("ZSCAN", "shares", count=2000):
            counts = self._link.each("ZCARD", (f"share:waiting:{share}" for share in page))
            for share, count in zip(page, counts, strict=True):
                by_queue = found.for_limits if share in awaited else found.for_workers
                by_queue[read_share(share).queue] += count
                found.by_limit.update(dict.fromkeys(awaited.get(share, ()), count))
        return found

    def first_waiting(self) -> dict[str, str]:
        """Return a waiting job, or its parent, by queue, of the shares that a beat looks at soonest."""
        soonest = self._link.call("ZRANGE", "shares", 0, _SOONEST)
        keys = {read_share(share).queue: f"share:waiting:{share}" for share in soonest}
        firsts = zip(keys, self._link.each("ZRANGE", keys.values(), 0, 0), strict=True)
        return {queue: first[0].partition("\t")[0] for queue, first in firsts if first}

    def permits(self, limit: str) -> tuple[int, int]:
        """Return how much is taken of a limit that all agents share: of `running`, and of its rate."""
        keys = (f"limit:permits:{limit}\t{suffix}" for suffix in ("", "\trate"))
        held, starts = self._link.each("ZCOUNT", keys, f"({self._link.now()}", "+inf")
        return held, starts

    def limits_awaited(self, share: str) -> list[str]:
        """Return the limits for which a share's next job waits."""
        facts = read_share(share)
        wanted = [
            f"{name}\t{agent}{suffix}"
            for name in {"", *facts.limits.split(",")}
            for agent in {"", facts.agent}
            for suffix in ("", "\trate")
        ]
        places = self._link.each("ZSCORE", (f"limit:waiting:{s}" for s in wanted), share)
        return sorted({_limit(s) for s, place in zip(wanted, places, strict=True) if place is not None})

    def _awaited(self) -> dict[str, set[str]]:
        awaited: dict[str, set[str]] = {}
        for page in self._link.scan("ZSCAN", "limits", count=2000):
            waiting = self._link.each("ZRANGE", (f"limit:waiting:{semaphore}" for semaphore in page), 0, -1)
            for semaphore, shares in zip(page, waiting, strict=True):
                for share in shares:
                    awaited.setdefault(share, set()).add(_limit(semaphore))
        return awaited


def _limit(semaphore: str) -> str:
    return semaphore.partition("\t")[0]
