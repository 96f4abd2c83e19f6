"""/api/flows"""

from fastapi import APIRouter, Response

from routines.model.masking import mask
from routines.model.records import Flow, Page
from routines.web.api.runs import IdempotencyKey, ItemsBody, once
from routines.web.api.shapes import (
    CREATED_ONCE,
    Changed,
    FlowBody,
    FlowChanges,
    IfNoneMatch,
    Saved,
    Started,
    given,
    refuse_to_replace,
    saved,
)
from routines.web.inputs import Limit, Offset, Rt
from routines.web.paths import Id
from routines.web.specs import changed, with_secrets

router = APIRouter(prefix="/flows", tags=["flows"])


@router.get("", response_model=Page[Flow])
def list_flows(rt: Rt, agent: str | None = None, limit: Limit = 50, offset: Offset = 0) -> object:
    """List flows in order of id."""
    return mask(rt.flows.list(agent=agent, limit=limit, offset=offset))


@router.get("/{id}", response_model=Flow)
def get_flow(rt: Rt, id: Id) -> object:
    """Get a flow. Its `spec` can be edited and sent back with PUT."""
    return mask(rt.flows.require(id))


@router.put("/{id}", responses=CREATED_ONCE)
def put_flow(rt: Rt, id: Id, body: FlowBody, response: Response, if_none_match: IfNoneMatch = None) -> Saved:
    """Store the flow as given. With no recurrence it is manual."""
    refuse_to_replace(if_none_match, id, stored := rt.flows.get(id))
    return saved(response, rt.flows.save(**with_secrets(body.given_for(id), stored.spec if stored else {})))


@router.patch("/{id}")
def patch_flow(rt: Rt, id: Id, body: FlowChanges) -> Saved:
    """Change the fields that are given, and keep the rest. Null means the default."""
    return Saved(rt.flows.save(**changed(rt.flows.require(id).spec, body.given_for(id))))


@router.delete("/{id}")
def delete_flow(rt: Rt, id: Id) -> Changed:
    """Delete the flow with its timer and seen items."""
    return Changed(rt.flows.delete(id))


@router.post("/{id}/run", status_code=202)
def run_flow(
    rt: Rt, id: Id, body: ItemsBody | None = None, idempotency_key: IdempotencyKey = None
) -> Started:
    """Start the flow now."""
    return Started(rt.flows.run(id, **given(body), **once(idempotency_key)))
