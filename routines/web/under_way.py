"""The jobs behind each count on the Workers page."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

from routines import Routines
from routines.definitions.limits import declared_limits
from routines.diagnostics.demand import MOST_READ, queues_of
from routines.model.names import AGENT_LIMIT
from routines.model.records import JobRecord, Page
from routines.model.routes import Wait
from routines.model.states import State
from routines.model.stored_job import StoredJob
from routines.store.wait_lists import owner_name
from routines.web.waiters import owner_of

STAGES = {
    "demand": "Jobs that need a worker",
    "queued": "Queued jobs",
    "unsent": "Unsent jobs",
    "turn": "Jobs that wait for their turn",
    "limit": "Jobs that wait for a limit",
    "running": "Running jobs",
}


@dataclass(frozen=True)
class Wanted:
    """What is empty does not narrow the list. `owner` is an agent and a routine, as a `Share` has them."""

    queue: str
    limit: str
    worker: str
    owner: tuple[str, str] | None


@dataclass(frozen=True)
class _Part:
    size: int
    read: Callable[[int, int], list[str]]  # Takes an offset and a limit, and returns ids.
    unmade: int = 0
    is_partial: bool = False


def under_way(
    rt: Routines, stage: str, wanted: Wanted, offset: int, limit: int
) -> tuple[Page[JobRecord], int]:
    """Return a page of the jobs, and how many more agents or items wait behind them with no job yet."""
    stages = ("queued", "unsent", "turn") if stage == "demand" else (stage,)
    parts = [part for each in stages for part in _parts(rt, each, wanted)]
    ids: list[str] = []
    total = 0
    for part in parts:
        if len(ids) < limit and part.size > (start := max(offset - total, 0)):
            ids += part.read(start, limit - len(ids))
        total += part.size
    jobs = [JobRecord.read(job) for job in rt.store.history.read(ids)]
    page = Page(jobs, total, offset, limit, any(part.is_partial for part in parts))
    return page, sum(part.unmade for part in parts)


def _parts(rt: Routines, stage: str, wanted: Wanted) -> Iterator[_Part]:
    history = rt.store.history
    if stage in ("turn", "limit"):
        yield from _waiting(rt, stage, wanted)
    elif stage == "queued" and wanted == Wanted(wanted.queue, "", "", None):
        for queue, load in sorted(rt.store.vitals.queues().items()):
            if _is_in(rt, queue, wanted):
                yield _Part(load.size, partial(history.ids_queued, queue))
    else:
        sample, total = history.ids_in(State(stage), 0, MOST_READ)
        jobs = history.read(sample)
        routed = zip(jobs, queues_of(rt.store, rt.catalog, jobs), strict=True)
        ids = [job["id"] for job, queue in routed if _is_in(rt, queue, wanted) and _matches(job, wanted)]
        yield _Part(len(ids), lambda offset, limit: ids[offset : offset + limit], 0, total > MOST_READ)


def _waiting(rt: Routines, stage: str, wanted: Wanted) -> Iterator[_Part]:
    lists, limit = rt.store.wait_lists, _stored_name(wanted.limit) if wanted.limit else None
    owner = wanted.owner and owner_name(*wanted.owner)
    if stage == "turn":
        spans, is_partial = lists.for_workers(owner)
    else:
        declared = declared_limits(rt.catalog).get(wanted.limit)
        spans, is_partial = lists.for_limits(
            owner, limit, is_shared=bool(declared and not declared["per_agent"])
        )
    spans = [span for span in spans if _is_in(rt, Wait.read(span).queue, wanted)]
    behind = lists.unmade().items()
    unmade = sum(count for name, count in behind if f"{name}\n".startswith(tuple(spans)))
    yield _Part(0, lambda offset, limit: [], unmade, is_partial)
    for span, size in zip(spans, lists.sizes(spans), strict=True):
        yield _Part(size, partial(lists.ids, span))


def _is_in(rt: Routines, queue: str, wanted: Wanted) -> bool:
    return not wanted.queue or wanted.queue == (queue or rt.app.conf.task_default_queue)


def _matches(job: StoredJob, wanted: Wanted) -> bool:
    limits = (semaphore.partition("\t")[0] for semaphore in job.get("holds", {}).get("limits", ()))
    return (
        wanted.worker in ("", job.get("worker"))
        and wanted.owner in (None, owner_of(job))
        and (not wanted.limit or _stored_name(wanted.limit) in limits)
    )


def _stored_name(limit: str) -> str:
    return "" if limit == AGENT_LIMIT else limit
