"""The readings that health is judged by. Each costs the same however much the store holds."""

from contextlib import suppress
from typing import NamedTuple

from routines.errors import RoutinesError
from routines.model.states import State
from routines.store.link import Command, StoreFull, pairs
from routines.store.scripts import StorePart, script

SAMPLE = 20
_MOST_RUNNING = 5000


class Sizes(NamedTuple):
    routines: int
    timers: int
    flows: int
    code: int
    invalid: int


class QueueLoad(NamedTuple):
    size: int
    front: dict[str, int]  # A sample of its jobs, with when each was sent or last reported by a worker.
    moved: int


class Vitals(StorePart):
    def require_room(self) -> None:
        """Raise if Redis is past its memory limit. Trying a write would need more than a reader's rights."""
        used, limit = self.memory()
        if limit and used > limit:
            raise StoreFull(f"Redis at {self._link.address.name} is full: it has reached `maxmemory`")

    def memory(self) -> tuple[int, int]:
        """Return the bytes that count towards `maxmemory`, and that limit, which is 0 if there is none."""
        size = {name: int(text) for name, text in self.server("memory").items() if text.isdecimal()}
        return size.get("used_memory", 0) - size.get("mem_not_counted_for_evict", 0), size.get("maxmemory", 0)

    def furthest(self) -> list[str]:
        """Return the routines whose timers lie furthest ahead."""
        return list(self._link.call("ZREVRANGEBYSCORE", "timers", "(inf", "-inf", "LIMIT", 0, SAMPLE))

    def age_if_empty(self) -> int | None:
        """Return the whole seconds since Redis started, if the store holds no routine."""
        uptime = None if self._link.call("EXISTS", "routines") else self.server().get("uptime_in_seconds")
        return int(uptime) if uptime else None

    def sizes(self) -> Sizes:
        reads = {"routines": "HLEN", "timers": "ZCARD", "flows": "HLEN", "code": "SCARD", "invalid": "HLEN"}
        return Sizes(*self._link.together(*(self._link.command(how, key) for key, how in reads.items())))

    def some_invalid(self) -> dict[str, str]:
        return next(filter(None, self._link.scan("HSCAN", "invalid", count=SAMPLE)), {})

    def overdue(self, before: int) -> tuple[int, dict[str, int]]:
        """Return how many timers were due before the moment, and the oldest with its slot."""
        command = self._link.command
        count, first = self._link.together(
            command("ZCOUNT", "timers", "-inf", before),
            command("ZRANGEBYSCORE", "timers", "-inf", before, "WITHSCORES", "LIMIT", 0, 1),
        )
        return count, _scores(first)

    def unsent(self) -> tuple[int, list[str]]:
        command = self._link.command
        count, ids = self._link.together(
            command("ZCARD", "jobs:unsent"), command("ZRANGE", "jobs:unsent", 0, SAMPLE - 1)
        )
        return count, ids

    def queues(self) -> dict[str, QueueLoad]:
        """Return the queues in which jobs wait."""
        link = self._link
        names, moved = link.send(link.command("SMEMBERS", "queues"), link.command("HGETALL", "moved"))
        reads: list[Command] = [("ZCARD",), ("ZRANGE", 0, SAMPLE - 1, "WITHSCORES")]
        replies = link.together(
            *(link.command(how, f"jobs:queued:{name}", *rest) for name in names for how, *rest in reads)
        )
        moments = pairs(moved)
        return {
            name: QueueLoad(size, _scores(front), int(moments.get(name, 0)))
            for name, size, front in zip(names, replies[::2], replies[1::2], strict=True)
            if size
        }

    def lately_worked(self) -> list[str]:
        """Return a sample of the jobs that run now or have just ended."""
        keys = (f"jobs:{state}" for state in (State.RUNNING, State.SUCCEEDED, State.FAILED))
        return [id for ids in self._link.each("ZREVRANGE", keys, 0, SAMPLE - 1) for id in ids]

    def running(self, now: int) -> list[str]:
        """Return the jobs whose leases are being renewed, up to a limit. Some have been cancelled."""
        return [
            id
            for key in ("jobs:running", "stopping")
            for id in self._link.call("ZRANGEBYSCORE", key, now, "+inf", "LIMIT", 0, _MOST_RUNNING)
        ]

    def clock_went_back(self) -> int | None:
        moment = self._link.call("HGET", "meta", "clock_back")
        return int(moment) if moment else None

    def server(self, section: str = "default") -> dict[str, str]:
        """Return what Redis says of itself. A managed Redis that refuses CONFIG still answers INFO."""
        with suppress(RoutinesError):
            lines = self._link.send(("INFO", section))[0].splitlines()
            return dict(line.split(":", 1) for line in lines if ":" in line)
        return {}

    def failing(self) -> list[str]:
        """Return the names of the failing checks, as they were last announced."""
        return (self._link.call("GET", "health") or "").split()

    @script("swap_failing")
    def swap_failing(self, old: list[str], new: list[str]) -> bool:
        """Return whether `old` was still stored. Of beats that race, one succeeds."""


def _scores(flat: list[str]) -> dict[str, int]:
    return {member: int(max(float(score), 0)) for member, score in pairs(flat).items()}
