"""/api/flows"""

from fastapi import APIRouter, Response

from routines.model.masking import mask
from routines.model.records import Flow, Page
from routines.web.api.runs import FlowRunBody, IdempotencyKey, once
from routines.web.api.shapes import (
    CONDITIONAL,
    CREATED,
    Changed,
    FlowBody,
    FlowChanges,
    IfMatch,
    IfNoneMatch,
    Saved,
    Started,
    given,
    saved,
)
from routines.web.editing import save_flow, version_of
from routines.web.inputs import Limit, Offset, Rt
from routines.web.paths import Id

router = APIRouter(prefix="/flows", tags=["flows"])


@router.get("", response_model=Page[Flow])
def list_flows(rt: Rt, agent: str | None = None, limit: Limit = 50, offset: Offset = 0) -> object:
    """List flows in order of id."""
    return mask(rt.flows.list(agent=agent, limit=limit, offset=offset))


@router.get("/{id}", response_model=Flow)
def get_flow(rt: Rt, id: Id, response: Response) -> object:
    """Get a flow. Its `spec` can be edited and sent back with PUT."""
    flow = rt.flows.require(id)
    response.headers["ETag"] = version_of(rt, flow.spec)
    return mask(flow)


@router.put("/{id}", responses=CREATED | CONDITIONAL)
def put_flow(
    rt: Rt,
    id: Id,
    body: FlowBody,
    response: Response,
    if_match: IfMatch = None,
    if_none_match: IfNoneMatch = None,
) -> Saved:
    """Store the flow as given. With no recurrence it is manual."""
    outcome = save_flow(
        rt, body.given_for(id), is_patch=False, if_match=if_match, is_new=if_none_match == "*"
    )
    return saved(response, outcome)


@router.patch("/{id}", responses=CONDITIONAL)
def patch_flow(rt: Rt, id: Id, body: FlowChanges, if_match: IfMatch = None) -> Saved:
    """Change the fields that are given, and keep the rest. Null means the default."""
    return Saved(save_flow(rt, body.given_for(id), is_patch=True, if_match=if_match))


@router.delete("/{id}")
def delete_flow(rt: Rt, id: Id) -> Changed:
    """Delete the flow with its timer and seen items."""
    return Changed(rt.flows.delete(id))


@router.post("/{id}/run", status_code=202)
def run_flow(
    rt: Rt, id: Id, body: FlowRunBody | None = None, idempotency_key: IdempotencyKey = None
) -> Started:
    """Start the flow now, or with `agent`, `at`, `delay` or `replace`, enqueue a run of it."""
    fields = given(body)
    is_enqueued = fields.get("replace") or any(
        fields.get(name) is not None for name in ("agent", "at", "delay")
    )
    repeats = {"key": idempotency_key} if is_enqueued else once(idempotency_key)
    return Started(rt.flows.run(id, **repeats | fields))
