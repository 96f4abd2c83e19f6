"""The beats and workers that are alive, and what each has said of itself."""

import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

import orjson
import redis

from routines.model.batches import batched
from routines.store.link import Link, pairs, read_object
from routines.store.scripts import StorePart, script

_POLL = 0.1


class Roster(StorePart):
    def __init__(self, link: Link) -> None:
        super().__init__(link)
        self._subscription: Any = None
        self._deaf_until = 0.0

    def beat_heartbeat(
        self, id: str, info: dict[str, Any], declares: Mapping[str, str] | None
    ) -> dict[str, Any]:
        clock = self._link.clock() if self._link.clock else time.time_ns() // 1_000_000
        reply = self._beat_heartbeat(id, info, declares, clock)
        self._link.remember_epoch(reply["epoch"])
        return reply

    def beat_leaves(self, id: str) -> None:
        command = self._link.command
        self._link.together(
            command("HDEL", "beats", id),
            command("HDEL", "beat_code", id),
            command("HINCRBY", "meta", "roster", 1),
        )
        self.wake_beats()

    def renew(self, ids: Sequence[str], worker: str | None = None) -> None:
        """Say that a worker has these jobs' messages. With its name, it is running them."""
        for page in batched(ids, 2000):  # Prefetched packs hold many thousands.
            self._renew(page, worker)

    def pass_on(self, ids: Sequence[str]) -> set[str]:
        """Have those of a busy worker's prefetched jobs that hold up a limit sent again, and return them."""
        return {id for start in range(0, len(ids), 2000) for id in self._pass_on(ids[start : start + 2000])}

    def worker_heartbeat(
        self, id: str, *, info: Mapping[str, Any], tasks: Sequence[str] | None, received: Mapping[str, int]
    ) -> bool:
        """Record a worker's report, and return whether the store has its list of tasks."""
        reply = self._worker_heartbeat(id, info, tasks, received)
        self._link.remember_epoch(reply["epoch"])
        return bool(reply["has_tasks"])

    @script("beat_heartbeat")
    def _beat_heartbeat(
        self, id: str, info: Mapping[str, Any], declares: Mapping[str, str] | None, clock: int
    ) -> dict[str, Any]: ...

    @script("worker_heartbeat")
    def _worker_heartbeat(
        self, id: str, info: Mapping[str, Any], tasks: Sequence[str] | None, received: Mapping[str, int]
    ) -> dict[str, Any]: ...

    @script("pass_on")
    def _pass_on(self, ids: Sequence[str]) -> list[str]: ...

    @script("renew")
    def _renew(self, ids: Sequence[str], worker: str | None) -> None: ...

    def worker_leaves(self, id: str) -> None:
        self._link.together(*(self._link.command("HDEL", key, id) for key in ("workers", "worker_tasks")))

    def beats(self) -> dict[str, dict[str, Any]]:
        """Return each beat's last report, which for one that died stays until another beat drops it."""
        return self._reports("beats")

    def workers(self) -> dict[str, dict[str, Any]]:
        return self._reports("workers")

    def live(self, reports: Mapping[str, Mapping[str, Any]]) -> dict[str, Mapping[str, Any]]:
        """Keep the reports of the beats or workers that have been heard from within one and a half leases."""
        now, silence = self._link.now(), self._link.settings.lease * 1.5
        return {id: report for id, report in reports.items() if abs(now - report["seen"]) <= silence}

    def code_of_beats(self) -> tuple[str, dict[str, dict[str, str]]]:
        """Return the roster's version, and for each beat the digest of what it declares, by id."""
        command = self._link.command
        version, flat = self._link.together(
            command("HGET", "meta", "roster"), command("HGETALL", "beat_code")
        )
        return version or "0", {beat: read_object(text) or {} for beat, text in pairs(flat).items()}

    def tasks_of_workers(self) -> dict[str, set[str]]:
        return {id: set(orjson.loads(text)) for id, text in self._link.fields("worker_tasks").items()}

    def received(self) -> dict[str, int]:
        """Return how many messages workers have taken in their turn from each queue, ever."""
        return self._link.numbers("received")

    def wake_beats(self) -> None:
        self._link.send(("EVAL", "return redis.pcall('PUBLISH', ARGV[1], '') and 1", 0, self._channel))

    def wait_for_wake(self, seconds: float) -> None:
        """Sleep until a script has made something due sooner, or the time is up."""
        if time.monotonic() < self._deaf_until:
            time.sleep(min(seconds, _POLL))
            return
        try:
            if self._subscription is None:
                self._subscription = redis.Redis(connection_pool=self._link.pool).pubsub()
                self._subscription.subscribe(self._channel)
            if self._subscription.get_message(timeout=seconds):
                while self._subscription.get_message(timeout=0):
                    pass
        except (redis.RedisError, OSError) as error:
            # An ACL user may be denied channels. Then the beat polls, and seldom asks again.
            self.stop_listening()
            self._deaf_until = time.monotonic() + (60 if isinstance(error, redis.ResponseError) else _POLL)

    def stop_listening(self) -> None:
        subscription, self._subscription = self._subscription, None
        if subscription is not None:
            with suppress(redis.RedisError, OSError):
                subscription.close()

    @property
    def _channel(self) -> str:
        return f"{self._link.prefix}wake"

    def _reports(self, key: str) -> dict[str, dict[str, Any]]:
        return {id: report for id, text in self._link.fields(key).items() if (report := read_object(text))}
