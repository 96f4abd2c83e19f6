"""What each queue has to do, and how each limit is used. A broker sees only the windows of either."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from routines.definitions.catalog import Catalog
from routines.model.routes import Limit, read_share
from routines.model.states import State
from routines.model.stored_job import StoredJob
from routines.model.words import counted, span
from routines.publish.routing import Routes
from routines.store import Store

_MOST_READ = 2000  # Unsent or running jobs. Past this many, their division is estimated from these.
AGENT_LIMIT = "routines_agent_limit"


@dataclass(frozen=True)
class QueueDemand:
    """The library's jobs for one queue. Tasks that the application sends itself are not counted."""

    name: str
    demand: int  # What more workers would start sooner: the sum of the next three.
    queued: int  # With the broker, or prefetched by a worker.
    unsent: int
    waiting: int  # In the store, for their turn.
    limited: int  # In the store, for a limit.
    running: int
    workers: int  # Live ones that read it.


@dataclass(frozen=True)
class LimitUse:
    """A limit as this process's code declares it, and the jobs under it."""

    name: str
    allows: str  # In English.
    max_running: int | None
    max_starts: int | None
    period: float | None  # The seconds within which at most `max_starts` jobs start.
    per_agent: bool
    running: int  # Of all agents together.
    held: int | None  # Of `max_running`, by jobs that run or are on their way. None if it is per agent.
    starts: int | None  # Of `max_starts`, likewise.
    waiting: int


def queue_demands(store: Store, catalog: Catalog) -> list[QueueDemand]:
    waiting, default = store.shares.waiting(), catalog.app.conf.task_default_queue
    workers = store.roster.live(store.roster.workers()).values()
    readers = Counter(queue for worker in workers for queue in worker["queues"])
    figures = (
        {name: load.size for name, load in store.vitals.queues().items()},
        _by_queue(store, catalog, State.UNSENT),
        waiting.for_workers,
        waiting.for_limits,
        _by_queue(store, catalog, State.RUNNING),
        readers,
    )
    rows: dict[str, list[int]] = defaultdict(lambda: [0] * len(figures))
    for column, counts in enumerate(figures):
        # An idle queue is listed too, so that an autoscaler reads a zero rather than nothing.
        for name in {default, *catalog.app.amqp.queues, *counts}:
            rows[name or default][column] += counts.get(name, 0)
    return [QueueDemand(name, sum(row[:3]), *row) for name, row in sorted(rows.items())]


def limit_uses(store: Store, catalog: Catalog) -> list[LimitUse]:
    declared: dict[str, Limit] = dict(sorted(catalog.registry.limits.items()))
    if store.settings.agent_limit:
        declared[""] = {"running": store.settings.agent_limit, "per_agent": True}
    if not declared:
        return []
    waiting = store.shares.waiting().by_limit
    running: dict[str, float] = defaultdict(float)
    for job, weight in _sample(store, State.RUNNING):
        for name in _limits_of(job):
            running[name] += weight
    uses = []
    for name, limit in declared.items():
        held, starts = store.shares.permits(name)
        per_agent = limit["per_agent"]
        uses.append(
            LimitUse(
                name=name or AGENT_LIMIT,
                allows=_in_words(limit),
                max_running=limit.get("running"),
                max_starts=limit.get("starts"),
                period=limit["period"] / 1000 if "period" in limit else None,
                per_agent=per_agent,
                running=round(running[name]),
                held=held if "running" in limit and not per_agent else None,
                starts=starts if "starts" in limit and not per_agent else None,
                waiting=waiting[name],
            )
        )
    return uses


def _in_words(limit: Limit) -> str:
    parts = [f"{limit['running']:,} at once"] if "running" in limit else []
    if "starts" in limit:
        parts.append(f"{counted(limit['starts'], 'start')} in {span(limit['period'])}")
    return " and ".join(parts) + (", for each agent" if limit["per_agent"] else "")


def _limits_of(job: Mapping[str, Any]) -> list[str]:
    named = filter(None, read_share(job.get("share", "")).limits.split(","))
    return [*named, ""] if "agent" in job else [*named]


def _sample(store: Store, state: State) -> Iterator[tuple[StoredJob, float]]:
    """Yield jobs in a state, each with the number of jobs that it stands for."""
    ids, total = store.history.ids_in(state, 0, _MOST_READ)
    return ((job, total / len(ids)) for job in store.history.read(ids))


def _by_queue(store: Store, catalog: Catalog, state: State) -> dict[str, int]:
    sample = [
        (job, read_share(job.get("share", "")).queue or job.get("queue"), weight)
        for job, weight in _sample(store, state)
    ]
    unrouted = {job["routine"]: job for job, queue, _ in sample if not queue}
    routes, routed = Routes(catalog.app), {}
    for id, entry in store.timers.entries(list(unrouted)).items():
        routed[id] = routes.queue(unrouted[id]["kind"], id, entry.definition, unrouted[id].get("agent"))
    counts: dict[str, float] = defaultdict(float)
    for job, queue, weight in sample:
        counts[queue or routed.get(job["routine"], "")] += weight
    return {queue: round(count) for queue, count in counts.items()}
