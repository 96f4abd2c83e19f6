"""/api/routines"""

from datetime import datetime
from typing import Annotated

from fastapi import APIRouter, Query, Response

from routines.api.searching import KINDS, ORDERS, STATUSES, read_filter
from routines.model.masking import mask
from routines.model.records import Explanation, Page, Routine, SkippedSlots
from routines.web.api.runs import IdempotencyKey, RunBody, once
from routines.web.api.shapes import (
    CONDITIONAL,
    CREATED,
    Changed,
    IfMatch,
    IfNoneMatch,
    PauseBody,
    RoutineBody,
    RoutineChanges,
    Saved,
    Started,
    given,
    saved,
)
from routines.web.editing import save_routine, version_of
from routines.web.inputs import Limit, Offset, Rt
from routines.web.paths import Id
from routines.web.specs import routine_spec

router = APIRouter(prefix="/routines", tags=["routines"])


@router.get("", response_model=Page[Routine])
def list_routines(
    rt: Rt,
    search: str = "",
    kind: str | None = None,
    agent: str | None = None,
    status: str | None = None,
    order: str | None = None,
    limit: Limit = 50,
    offset: Offset = 0,
) -> object:
    """List routines, soonest first. With `order=id`, `agent` or `status`, they are in order of id."""
    page = rt.list(
        search=search,
        kind=read_filter("kind", kind, KINDS),
        agent=agent,
        status=read_filter("status", status, STATUSES),
        order=read_filter("order", order, ORDERS),
        limit=limit,
        offset=offset,
    )
    return mask(page)


@router.get("/{id}", response_model=Routine)
def get_routine(rt: Rt, id: Id, response: Response) -> object:
    """Get a routine with its latest ten runs."""
    routine = rt.require(id)
    response.headers["ETag"] = version_of(rt, routine_spec(routine))
    return mask(routine)


@router.put("/{id}", responses=CREATED | CONDITIONAL)
def put_routine(
    rt: Rt,
    id: Id,
    body: RoutineBody,
    response: Response,
    if_match: IfMatch = None,
    if_none_match: IfNoneMatch = None,
) -> Saved:
    """Schedule an allowed Celery task. Its timer moves only if the recurrence has changed."""
    outcome = save_routine(
        rt, body.given_for(id), is_patch=False, if_match=if_match, is_new=if_none_match == "*"
    )
    return saved(response, outcome)


@router.patch("/{id}", responses=CONDITIONAL)
def patch_routine(rt: Rt, id: Id, body: RoutineChanges, if_match: IfMatch = None) -> Saved:
    """Change the fields that are given, and keep the rest. Null means the default."""
    return Saved(save_routine(rt, body.given_for(id), is_patch=True, if_match=if_match))


@router.delete("/{id}")
def delete_routine(rt: Rt, id: Id) -> Changed:
    """Remove a registered routine."""
    return Changed(rt.unregister(id))


@router.post("/{id}/pause")
def pause_routine(rt: Rt, id: Id, body: PauseBody | None = None) -> Changed:
    """Skip the routine's slots until it is resumed."""
    return Changed(rt.pause(id, **given(body)))


@router.post("/{id}/resume")
def resume_routine(rt: Rt, id: Id) -> Changed:
    """Lift the routine's own pause."""
    return Changed(rt.resume(id))


@router.post("/{id}/run", status_code=202)
def run_routine(
    rt: Rt, id: Id, body: RunBody | None = None, idempotency_key: IdempotencyKey = None
) -> Started:
    """Start a job now, paused or not. The timer is left alone."""
    return Started(rt.run(id, **given(body), **once(idempotency_key)))


@router.get("/{id}/why", response_model=Explanation)
def explain_routine(rt: Rt, id: Id, at: str | None = None, agent: str | None = None) -> object:
    """Explain the latest slot, or the one at a given time."""
    return mask(rt.why(id, at=at, agent=agent))


@router.get("/{id}/upcoming")
def list_coming_slots(
    rt: Rt, id: Id, count: Annotated[int, Query(ge=1, le=200)] = 5, agent: str | None = None
) -> list[datetime]:
    """List the coming slots, paused or not. Of a local schedule, `agent` chooses that agent's."""
    return rt.upcoming(id, count, agent=agent)


@router.get("/{id}/skips", response_model=list[SkippedSlots])
def list_skips(rt: Rt, id: Id) -> object:
    """List the latest hundred stretches of slots that made no job."""
    return mask(rt.skips(rt.require(id, recent=1).id))
