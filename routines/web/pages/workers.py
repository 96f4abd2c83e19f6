"""Workers, queues and limits, and the jobs that they count."""

from typing import Any, Literal

from fastapi import APIRouter, Request, Response

from routines.diagnostics.demand import QueueDemand, limit_uses, queue_demands
from routines.model.checks import check_id
from routines.schedule.values import choice
from routines.web.inputs import Offset, Rt, page_of
from routines.web.pages.common import ROWS, first_few, show
from routines.web.scheduled_queues import scheduled_queues
from routines.web.under_way import STAGES, Wanted, under_way
from routines.web.waiters import shares_of, waiters_of

router = APIRouter()


@router.get("/workers")
def workers(request: Request, rt: Rt, queues: str = "", shares: Offset = 10, offset: Offset = 0) -> Response:
    page = page_of(rt.stats.workers(), ROWS, offset)
    scheduled, waiting = scheduled_queues(rt), rt.store.wait_lists.count()
    known = {name: QueueDemand(name, 0, 0, 0, 0, 0, 0, 0) for name in scheduled}
    known |= {queue.name: queue for queue in queue_demands(rt.store, rt.catalog, waiting)}
    unread = {
        name for name, queue in known.items() if not queue.workers and (queue.demand or name in scheduled)
    }
    ordered = sorted(known.values(), key=lambda queue: (queue.name not in unread, -queue.demand, queue.name))
    shown: dict[str, Any] = {"queues": first_few(ordered, queues, ROWS), "unread": unread}
    shown |= {"limits": limit_uses(rt.store, rt.catalog, waiting), "waiters": waiters_of(waiting)}
    shown |= {"shares": shares_of(rt, waiting, shares)}
    return show(request, rt, "workers.html", page=page, scheduled=scheduled, **shown)


@router.get("/workers/{stage}")
def workers_jobs(
    request: Request,
    rt: Rt,
    stage: str,
    queue: str = "",
    limit: str = "",
    worker: str = "",
    agent: str = "",
    routine: str = "",
    without: Literal["", "agent"] = "",
    offset: Offset = 0,
) -> Response:
    given = {"queue": queue, "limit": limit, "worker": worker, "agent": agent, "routine": routine}
    chosen = {name: value and check_id(name, value) for name, value in given.items()} | {"without": without}
    owner = (chosen["agent"], chosen["routine"]) if agent or routine or without else None
    wanted = Wanted(chosen["queue"], chosen["limit"], chosen["worker"], owner)
    page, unmade = under_way(rt, choice("stage", stage, tuple(STAGES)), wanted, offset, ROWS)
    return show(request, rt, "under_way.html", heading=STAGES[stage], chosen=chosen, page=page, unmade=unmade)
