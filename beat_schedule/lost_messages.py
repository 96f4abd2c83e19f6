"""Tells a message that the broker has lost from one that waits in a long queue.

A message is lost only if its queue has moved past it and no worker has it. The queue has moved past all
that was in it when it is seen empty, or when workers have since received as many messages as it held.
"""

from collections.abc import Mapping
from dataclasses import dataclass

from routines.core import Core
from routines.jobs.sender import BrokerUnavailable


@dataclass
class _Mark:
    at: int
    passed_after: int  # The count of received messages by which the queue has moved past this mark.
    passed_at: int | None = None
    was_empty: bool = False


class LostMessages:
    def __init__(self, core: Core) -> None:
        self._core = core
        self._marks: dict[str, _Mark] = {}
        # Long enough for a worker to report several times what it has prefetched.
        self._grace = core.settings.lease * 2 // 5
        self._quiet_until = 0

    def look(self, oldest_by_queue: Mapping[str, int], now: int, *, is_settled: bool) -> None:
        """`oldest_by_queue` holds the earliest time at which a queued job was sent or vouched for."""
        suspects = {
            queue: oldest for queue, oldest in oldest_by_queue.items() if oldest < now - self._grace // 4
        }
        self._marks = {q: m for q, m in self._marks.items() if q in suspects and suspects[q] < m.at <= now}
        if not suspects or 0 < self._quiet_until - now <= 6 * self._core.settings.lease:
            return
        roster = self._core.store.roster
        blind = {
            q
            for worker in self._core.live(roster.workers()).values()
            if worker["is_blind"]
            for q in worker["queues"]
        }
        for queue in suspects:
            try:
                depth = self._core.sender.depth(queue)
            except BrokerUnavailable:
                # Asking a silent broker blocks the tick, and workers will need time to reconnect.
                self._marks.clear()
                self._quiet_until = now + self._core.settings.lease
                return
            received = roster.received().get(queue, 0)
            mark = self._marks.setdefault(queue, _Mark(now, received + depth))
            mark.was_empty = mark.was_empty or depth == 0
            if queue in blind or not (mark.was_empty or received >= mark.passed_after):
                mark.passed_at = None
            elif mark.passed_at is None:
                mark.passed_at = now
            elif is_settled and now - mark.passed_at >= self._grace:
                while self._core.store.jobs.lose(queue, before=mark.at, was_empty=mark.was_empty):
                    pass
                del self._marks[queue]
