"""One look at the processes and queues, which health and explanations share."""

from collections.abc import Iterable, Mapping
from functools import cached_property
from shlex import quote
from typing import Any, NamedTuple

from routines.definitions.catalog import Catalog
from routines.model.records import Level
from routines.model.states import PLAIN_KINDS, State
from routines.model.words import counted, some, span
from routines.store import Store
from routines.store.vitals import QueueLoad

Report = Mapping[str, Any]

START_BEAT = "Start a beat: `celery -A APP beat`. If one is running, read its log."
START_WORKER = "Start a worker: `celery -A APP worker`."


class Finding(NamedTuple):
    level: Level
    message: str
    advice: str | None = None


def worst(findings: Iterable[Finding | None]) -> Finding | None:
    """Return the gravest, with the messages of all."""
    found = sorted(filter(None, findings), key=lambda finding: finding.level != "failure")
    return found[0]._replace(message=some((f.message for f in found), separator=" ")) if found else None


def start_worker_for(queue: str) -> str:
    return f"Start a worker for it: `celery -A APP worker -Q {quote(queue)}`."


class Survey:
    def __init__(self, store: Store, catalog: Catalog, *, needs_room: bool = True) -> None:
        if needs_room:
            store.vitals.require_room()  # Nothing moves in a full Redis, and that explains all else.
        self.store = store
        self.catalog = catalog
        self.records = store.history  # `why` reads on into the archive.
        self.now = store.link.now()
        # Longer than any repair by the watchdog takes, so that what heals by itself raises no alarm.
        self.grace = 3 * store.settings.lease

    @cached_property
    def known_beats(self) -> Mapping[str, Report]:
        return self.store.roster.beats()

    @cached_property
    def beats(self) -> list[Report]:
        """The beats that tick. One whose every turn fails still reports, and says so."""
        live = self.store.roster.live(self.known_beats).values()
        return [beat for beat in live if beat.get("since_turn", 0) <= self.store.settings.lease * 1.5]

    @cached_property
    def workers(self) -> Mapping[str, Report]:
        return self.store.roster.live(self.store.roster.workers())

    @cached_property
    def known_targets(self) -> set[str]:
        lists = self.store.roster.tasks_of_workers()
        return set[str]().union(*(lists.get(id, ()) for id in self.workers))

    @cached_property
    def queues(self) -> dict[str, QueueLoad]:
        return self.store.vitals.queues()

    @cached_property
    def server(self) -> dict[str, str]:
        return self.store.vitals.server()

    @property
    def broker_error(self) -> str | None:
        return next((beat["broker_error"] for beat in self.beats if beat.get("broker_error")), None)

    def readers(self, queue: str) -> list[Report]:
        return [worker for worker in self.workers.values() if queue in worker["queues"]]

    def holdup(self, queue: str, *, least_wait: int) -> Finding | None:
        """Judge a queue. Its depth says nothing; how long its jobs have waited with none taken does."""
        load = self.queues.get(queue)
        # A task's own retry waits for its countdown as a queued job.
        front = (
            [job for job in self.store.history.read(list(load.front)) if "retries" not in job] if load else []
        )
        since = min((job["since"] for job in front if job["state"] == State.QUEUED), default=None)
        if load is None or since is None or self.now - since < least_wait:
            return None
        waiting, readers = f"{counted(load.size, 'job')} waiting", self.readers(queue)
        if not readers:
            message = f"No worker reads the queue {queue!r} ({waiting}, for {span(self.now - since)})."
            return Finding("failure", message, start_worker_for(queue))
        still = self.now - max(since, load.moved, self._last_work.get(queue, 0))
        if still < self.grace:
            return None
        message = f"The queue {queue!r} has not moved for {span(still)} ({waiting})"
        # A worker may hold back a plain task on purpose, for a countdown or a rate limit.
        is_held = all(job["kind"] in PLAIN_KINDS and load.front[job["id"]] > job["since"] for job in front)
        if not is_held and not any(worker["active"] for worker in readers):
            advice = f"Restart the worker {readers[0]['name']}, and check its connection to the broker."
            return Finding("failure", f"{message}, though its workers are idle.", advice)
        advice = "See what they run: `routines jobs list --state running`. Add workers, or end what hangs."
        level: Level = "failure" if still >= self.store.settings.stall_after else "advice"
        return Finding(level, f"{message}; its workers are busy.", advice)

    @cached_property
    def _last_work(self) -> dict[str, int]:
        """When a job last started or ended, by queue: prefetched messages run with none being received."""
        jobs = self.store.history.read(self.store.vitals.lately_worked())
        return {job.get("queue", ""): job["since"] for job in sorted(jobs, key=lambda job: job["since"])}
