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
            reads = [self._link.command("ZCARD", f"share:waiting:{share}") for share in page]
            for share, count in zip(page, self._link.send(*reads) if reads else (), strict=True):
                (found.for_limits if share in awaited else found.for_workers)[read_share(share).queue] += (
                    count
                )
                found.by_limit.update(dict.fromkeys(awaited.get(share, ()), count))
        return found

    def next_in_line(self) -> dict[str, str]:
        """Return a waiting job, or its parent, by queue, of the shares that a beat looks at soonest."""
        shares = {
            read_share(share).queue: share for share in self._link.call("ZRANGE", "shares", 0, _SOONEST)
        }
        reads = [self._link.command("ZRANGE", f"share:waiting:{share}", 0, 0) for share in shares.values()]
        firsts = zip(shares, self._link.send(*reads) if reads else (), strict=True)
        return {queue: first[0].partition("\t")[0] for queue, first in firsts if first}

    def permits(self, limit: str) -> tuple[int, int]:
        """Return how much is taken of a limit that all agents share: of `running`, and of its rate."""
        after = f"({self._link.now()}"
        keys = (f"limit:permits:{limit}\t{suffix}" for suffix in ("", "\trate"))
        held, starts = self._link.send(*(self._link.command("ZCOUNT", key, after, "+inf") for key in keys))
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
        places = self._link.send(*(self._link.command("ZSCORE", f"limit:waiting:{s}", share) for s in wanted))
        return sorted({_limit(s) for s, place in zip(wanted, places, strict=True) if place is not None})

    def _awaited(self) -> dict[str, set[str]]:
        awaited: dict[str, set[str]] = {}
        for page in self._link.scan("ZSCAN", "limits", count=2000):
            reads = [self._link.command("ZRANGE", f"limit:waiting:{semaphore}", 0, -1) for semaphore in page]
            for semaphore, shares in zip(page, self._link.send(*reads) if reads else (), strict=True):
                for share in shares:
                    awaited.setdefault(share, set()).add(_limit(semaphore))
        return awaited


def _limit(semaphore: str) -> str:
    return semaphore.partition("\t")[0]
