"""The beats and workers that are alive, and what each has said of itself."""

import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import Any

import orjson
import redis

from routines.model.batches import batched
from routines.model.names import derived_id
from routines.store.link import Link, pairs, read_object
from routines.store.scripts import StorePart, script

_POLL = 0.1


class Roster(StorePart):
    def __init__(self, link: Link) -> None:
        super().__init__(link)
        self._subscription: Any = None
        self._deaf_until = 0.0
        self._queue_lists: dict[str, list[str]] = {}  # By digest.
        self._told: tuple[str, str] | None = None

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
        """Keep a busy worker's prefetched jobs from holding up idle ones. Return those dealt with."""
        return {id for start in range(0, len(ids), 2000) for id in self._pass_on(ids[start : start + 2000])}

    def worker_heartbeat(
        self,
        id: str,
        *,
        info: Mapping[str, Any],
        queues: Sequence[str],
        tasks: Callable[[], Sequence[str]],
        received: Mapping[str, int],
    ) -> None:
        """Record a worker's report. Its queues and tasks, which may be many, go only if they are news."""
        text = orjson.dumps(queues).decode()
        digest = derived_id(text)
        lists = (
            {} if self._told == (id, digest) else {"tasks": orjson.dumps(tasks()).decode(), "queues": text}
        )
        reply = self._worker_heartbeat(id, {**info, "reads": digest}, list(received.items()), **lists)
        self._link.remember_epoch(reply["epoch"])
        self._told = (id, digest) if reply["is_known"] else None

    @script("beat_heartbeat")
    def _beat_heartbeat(
        self, id: str, info: Mapping[str, Any], declares: Mapping[str, str] | None, clock: int
    ) -> dict[str, Any]: ...

    @script("worker_heartbeat")
    def _worker_heartbeat(
        self,
        id: str,
        info: Mapping[str, Any],
        received: Sequence[tuple[str, int]],
        tasks: str | None = None,
        queues: str | None = None,
    ) -> dict[str, Any]: ...

    @script("pass_on")
    def _pass_on(self, ids: Sequence[str]) -> list[str]: ...

    @script("renew")
    def _renew(self, ids: Sequence[str], worker: str | None) -> None: ...

    def worker_leaves(self, id: str) -> None:
        self._link.together(
            *(self._link.command("HDEL", key, id) for key in ("workers", "worker_tasks", "worker_queues"))
        )

    def beats(self) -> dict[str, dict[str, Any]]:
        """Return each beat's last report, which for one that died stays until another beat drops it."""
        return self._reports("beats")

    def workers(self) -> dict[str, dict[str, Any]]:
        """Return each worker's last report, with its `queues`."""
        reports, lists = self._reports("workers"), self._queue_lists
        unknown = {report.get("reads", ""): id for id, report in reports.items()}
        lists = {digest: lists[digest] for digest in unknown.keys() & lists.keys()}
        for text in self._link.many("HMGET", "worker_queues", [unknown[d] for d in unknown.keys() - lists]):
            if text:
                lists[derived_id(text)] = orjson.loads(text)
        self._queue_lists = lists
        return {
            id: report | {"queues": lists.get(report.get("reads", ""), [])} for id, report in reports.items()
        }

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
