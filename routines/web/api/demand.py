"""Queues with their demand, and limits with their use."""

from fastapi import APIRouter

from routines.diagnostics.demand import LimitUse, QueueDemand
from routines.errors import InvalidInput
from routines.model.records import Page
from routines.web.api.shapes import Changed, LimitBody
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


@router.put("/limits/{name}")
def set_limit(rt: Rt, name: str, body: LimitBody) -> Changed:
    """Give a limit numbers that outrank the code's. One that is left out is the code's."""
    numbers = body.given()
    if all(value is None for value in numbers.values()):
        raise InvalidInput("running: give running, rate or both")
    return Changed(rt.set_limit(name, **numbers))


@router.delete("/limits/{name}")
def reset_limit(rt: Rt, name: str) -> Changed:
    """Go back to the code's numbers, and lift any hold."""
    return Changed(rt.set_limit(name))
