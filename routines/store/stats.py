"""Bounded reads behind the charts: past samples of the counters, and a sample of the coming timers."""

from collections.abc import Sequence

from routines.store.link import pairs, read_object
from routines.store.scripts import StorePart


class StatsStore(StorePart):
    def counters_from(self, moments: Sequence[int]) -> list[dict[str, int] | None]:
        """Return the first sample of the counters taken at or after each moment, if there is one."""
        command = self._link.command
        reads = (command("ZRANGEBYSCORE", "samples", moment, "+inf", "LIMIT", 0, 1) for moment in moments)
        samples = (read_object(found[0]) if found else None for found in self._link.send(*reads))
        return [
            {name: int(count) for name, count in pairs(list(sample["counters"])).items()} if sample else None
            for sample in samples
        ]

    def timers_before(self, moment: int) -> int:
        return int(self._link.call("ZCOUNT", "timers", "-inf", f"({moment}"))

    def timers_at(self, ranks: Sequence[int]) -> list[str | None]:
        """Return the routine at each place in the order of next slots."""
        reads = [self._link.command("ZRANGE", "timers", rank, rank) for rank in ranks]
        return [found[0] if found else None for found in self._link.send(*reads)]
