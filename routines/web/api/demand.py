"""Queues with their demand, and limits with their use."""

from fastapi import APIRouter

from routines.diagnostics.demand import LimitUse, QueueDemand
from routines.model.records import Page
from routines.web.inputs import Limit, Offset, Rt, page_of

router = APIRouter(tags=["demand"])


@router.get("/queues")
def list_queues(rt: Rt, limit: Limit = 50, offset: Offset = 0) -> Page[QueueDemand]:
    """List queues by name. `demand` counts the jobs that wait for workers, in the broker or the store."""
    return page_of(rt.queues(), limit, offset)


@router.get("/queues/{name:path}")
def get_queue(rt: Rt, name: str) -> QueueDemand:
    """Get one queue's demand, as for an autoscaler. It is all zeros for a queue of which nothing is known."""
    found = (queue for queue in rt.queues() if queue.name == name)
    return next(found, QueueDemand(name, 0, 0, 0, 0, 0, 0, 0))


@router.get("/limits")
def list_limits(rt: Rt, limit: Limit = 50, offset: Offset = 0) -> Page[LimitUse]:
    """List limits, with their use and the jobs that wait for them."""
    return page_of(rt.limits(), limit, offset)
