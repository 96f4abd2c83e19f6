"""Tells a message that the broker has lost from one that waits in a long queue.

A message is lost only if its queue has moved past it and no worker has it. The queue has moved past all
that was in it when it is seen empty, or when workers have since received as many messages as it held.
Both need the broker's exact count, so nothing is judged lost on a broker that gives an estimate.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from routines.publish.sender import BrokerUnavailable, Sender
from routines.store import Store

_EXACT_COUNTERS = ("redis", "amqp", "sql")  # kombu's driver types.
_QUEUES_A_LOOK = 20

Workers = Mapping[str, Mapping[str, Any]]


@dataclass
class _Mark:
    """Follows the jobs of one queue that nobody has reported since `before`."""

    before: int
    depth: int
    was_empty: bool = False
    passed_after: int | None = None  # The count of received messages by which the queue has moved past.
    passed_at: int | None = None
    # A blind worker has read what was in its socket once it has taken this many messages.
    unread: dict[str, int] = field(default_factory=dict)


class LostMessages:
    def __init__(self, store: Store, sender: Sender) -> None:
        self._store = store
        self._sender = sender
        self._marks: dict[str, _Mark] = {}
        self._asked_at: dict[str, int] = {}
        heartbeat = round(store.settings.heartbeat * 1000)
        self._suspicion = 2 * heartbeat
        # Long enough for a worker to report several times what it has prefetched.
        self._grace = store.settings.lease * 35 // 100
        self._last_look = 0
        self._quiet_until = 0

    @cached_property
    def _is_count_exact(self) -> bool:
        return self._store.link.app.connection_for_write().transport.driver_type in _EXACT_COUNTERS

    def look(self, oldest_by_queue: Mapping[str, int], now: int) -> None:
        """`oldest_by_queue` holds the earliest time at which a queued job was sent or reported."""
        lease = self._store.settings.lease
        if abs(now - self._last_look) > self._grace:
            self._marks.clear()  # What kept this beat from the store may have kept the workers from it too.
        self._last_look = now
        suspects = {q: oldest for q, oldest in oldest_by_queue.items() if oldest < now - self._suspicion}
        self._marks = {q: mark for q, mark in self._marks.items() if suspects.get(q, now) < mark.before}
        if not suspects or not self._is_count_exact or 0 < self._quiet_until - now <= lease:
            return
        # Each takes a round trip within the tick, so with many queues they take turns.
        asked = sorted(suspects, key=lambda queue: self._asked_at.get(queue, 0))[:_QUEUES_A_LOOK]
        self._asked_at = {q: now if q in asked else self._asked_at.get(q, 0) for q in suspects}
        try:
            depths = {queue: self._sender.depth(queue) for queue in asked}
        except BrokerUnavailable:
            # Asking a silent broker blocks the tick, and workers will need time to reconnect.
            self._marks.clear()
            self._quiet_until = now + lease
            return
        roster = self._store.roster
        # A worker that has been silent for a lease has lost its jobs, and is no reader.
        workers = {id: worker for id, worker in roster.workers().items() if abs(now - worker["seen"]) < lease}
        received = roster.received()
        for queue, depth in depths.items():
            readers = {id: worker for id, worker in workers.items() if queue in worker["queues"]}
            if depth and not readers:
                self._marks.pop(queue, None)  # A worker that stops puts its messages back.
            else:
                self._follow(queue, depth, received.get(queue, 0), readers, now)

    def _follow(self, queue: str, depth: int, received: int, readers: Workers, now: int) -> None:
        mark = self._marks.setdefault(queue, _Mark(now - self._suspicion, depth))
        if mark.passed_after is None and now - mark.before >= 2 * self._suspicion:
            # Counting starts late, as workers had yet to report messages that they took before the mark.
            mark.passed_after = received + mark.depth
        if depth == 0 and not mark.was_empty:
            # All that was sent until now has left. Resending only the oldest would hide the loss of the rest.
            mark.before, mark.was_empty, mark.passed_at = now, True, None
        if not (mark.was_empty or (mark.passed_after is not None and received >= mark.passed_after)):
            return
        blind = {id: worker for id, worker in readers.items() if worker["is_blind"]}
        if mark.passed_at is None:
            mark.unread = {id: worker["taken"] + worker["prefetch"] for id, worker in blind.items()}
        mark.unread = {id: n for id, n in mark.unread.items() if id in blind and blind[id]["taken"] < n}
        if mark.passed_at is None or mark.unread:
            mark.passed_at = now
        elif now - mark.passed_at >= self._grace:
            lose = self._store.jobs.lose
            while lose(queue, before=mark.before, was_empty=mark.was_empty, has_reader=bool(readers)):
                pass
            del self._marks[queue]
