"""What each queue has to do, and how each limit is used. A broker sees only the windows of either."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from routines.definitions.catalog import Catalog
from routines.definitions.limits import declared_limits
from routines.model.names import AGENT_LIMIT
from routines.model.plans import numbers_in_words, written_numbers
from routines.model.records import when
from routines.model.routes import Limit
from routines.model.states import State
from routines.model.stored_job import StoredJob
from routines.publish.routing import Routes
from routines.store import Store
from routines.store.wait_lists import Waiting

MOST_READ = 2000  # Unsent or running jobs. Past this many, their division is estimated from these.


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
    """A limit as this process's code declares it and `rt.set_limit` has changed it, and the jobs under it."""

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
    set_to: dict[str, Any] | None = None  # What `rt.set_limit` has set.
    held_until: datetime | None = None  # By a `RetryAfter`. None if it is per agent.


def queue_demands(store: Store, catalog: Catalog, lists: Sequence[Waiting]) -> list[QueueDemand]:
    default, for_workers, for_limits = catalog.app.conf.task_default_queue, Counter[str](), Counter[str]()
    for waiting in lists:
        (for_workers if waiting.limit is None else for_limits)[waiting.wait.queue] += waiting.jobs
    workers = store.roster.live(store.roster.workers()).values()
    readers = Counter(queue for worker in workers for queue in worker["queues"])
    figures = (
        {name: load.size for name, load in store.vitals.queues().items()},
        _by_queue(store, catalog, State.UNSENT),
        for_workers,
        for_limits,
        _by_queue(store, catalog, State.RUNNING),
        readers,
    )
    rows: dict[str, list[int]] = defaultdict(lambda: [0] * len(figures))
    for column, counts in enumerate(figures):
        # An idle queue is listed too, so that an autoscaler reads a zero rather than nothing.
        for name in {default, *catalog.app.amqp.queues, *counts}:
            rows[name or default][column] += counts.get(name, 0)
    return [QueueDemand(name, sum(row[:3]), *row) for name, row in sorted(rows.items())]


def limit_uses(store: Store, catalog: Catalog, lists: Sequence[Waiting]) -> list[LimitUse]:
    if not (declared := declared_limits(catalog)):
        return []
    waiting = Counter[str | None]()
    for each in lists:
        waiting[each.limit] += each.jobs
    running: dict[str, float] = defaultdict(float)
    for job, weight in _sample(store, State.RUNNING):
        for semaphore in job.get("holds", {}).get("limits", ()):
            running[semaphore.partition("\t")[0]] += weight
    uses, numbers = [], store.limits.numbers()
    for public_name, in_code in declared.items():
        name = "" if public_name == AGENT_LIMIT else public_name
        limit: Limit = {**in_code, **numbers.get(public_name, {})}
        held, starts = store.waiting.permits(name)
        per_agent = limit["per_agent"]
        uses.append(
            LimitUse(
                name=public_name,
                allows=numbers_in_words(limit),
                max_running=limit.get("running"),
                max_starts=limit.get("starts"),
                period=limit["period"] / 1000 if "period" in limit else None,
                per_agent=per_agent,
                running=round(running[name]),
                held=held if "running" in limit and not per_agent else None,
                starts=starts if "starts" in limit and not per_agent else None,
                waiting=waiting[name],
                set_to=dict(written_numbers(numbers[public_name])) if public_name in numbers else None,
                held_until=when(store.limits.held_until(name)),
            )
        )
    return uses


def _sample(store: Store, state: State) -> Iterator[tuple[StoredJob, float]]:
    """Yield jobs in a state, each with the number of jobs that it stands for."""
    ids, total = store.history.ids_in(state, 0, MOST_READ)
    return ((job, total / len(ids)) for job in store.history.read(ids))


def queues_of(store: Store, catalog: Catalog, jobs: Sequence[StoredJob]) -> list[str]:
    """Return each job's queue, or where the router would send one that has none yet."""
    unrouted = {job["routine"]: job for job in jobs if not job.get("queue")}
    routes, routed = Routes(catalog), {}
    for id, entry in store.timers.entries(list(unrouted)).items():
        routed[id] = routes.queue(unrouted[id]["kind"], id, entry.definition, unrouted[id].get("agent"))
    return [job.get("queue") or routed.get(job["routine"], "") for job in jobs]


def _by_queue(store: Store, catalog: Catalog, state: State) -> dict[str, int]:
    sample = list(_sample(store, state))
    counts: dict[str, float] = defaultdict(float)
    for queue, (_, weight) in zip(queues_of(store, catalog, [job for job, _ in sample]), sample, strict=True):
        counts[queue] += weight
    return {queue: round(count) for queue, count in counts.items()}
