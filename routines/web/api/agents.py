"""/api/agents"""

from fastapi import APIRouter, Response

from routines.api.searching import AGENT_STATUSES, read_filter
from routines.errors import InvalidInput
from routines.model.masking import mask
from routines.model.records import Agent, Erasure, Page
from routines.web.api.shapes import CREATED, AgentBody, Changed, ErasureBody, PauseBody, Saved, given, saved
from routines.web.inputs import Limit, Offset, Rt
from routines.web.paths import Id
from routines.web.unmasking import unmask

router = APIRouter(prefix="/agents", tags=["agents"])


@router.get("", response_model=Page[Agent])
def list_agents(
    rt: Rt,
    search: str = "",
    prefix: str = "",
    status: str | None = None,
    limit: Limit = 50,
    offset: Offset = 0,
) -> object:
    """List agents in order of id."""
    wanted = read_filter("status", status, AGENT_STATUSES)
    return mask(rt.agents.list(search=search, prefix=prefix, status=wanted, limit=limit, offset=offset))


@router.get("/{id}", response_model=Agent)
def get_agent(rt: Rt, id: Id) -> object:
    """Get an agent."""
    return mask(rt.agents.require(id))


@router.put("/{id}", responses=CREATED)
def put_agent(rt: Rt, id: Id, body: AgentBody, response: Response) -> Saved:
    """Create or change an agent. A field that is left out stays as it is."""
    spec, stored = body.given_for(id), rt.agents.get(id)
    if "metadata" in spec:
        spec["metadata"] = unmask("metadata", spec["metadata"], stored and stored.metadata)
    return saved(response, rt.agents.save(**spec))


@router.delete("/{id}")
def delete_agent(rt: Rt, id: Id, with_routines: bool = False) -> Changed:
    """Delete an agent. One that owns routines needs `with_routines`."""
    return Changed(rt.agents.delete(id, with_routines=with_routines))


@router.post("/{id}/erase")
def erase_agent(rt: Rt, id: Id, body: ErasureBody) -> Erasure:
    """Stop an agent's work and remove all that names it, for good. `confirm` must repeat its id."""
    if body.confirm != id:
        raise InvalidInput("confirm: must repeat the agent's id, as an erasure cannot be undone")
    return rt.agents.erase(id)


@router.post("/{id}/pause")
def pause_agent(rt: Rt, id: Id, body: PauseBody | None = None) -> Changed:
    """Skip the agent's flows, routines and per-agent jobs until it is resumed."""
    return Changed(rt.agents.pause(id, **given(body)))


@router.post("/{id}/resume")
def resume_agent(rt: Rt, id: Id) -> Changed:
    """Lift the agent's pause."""
    return Changed(rt.agents.resume(id))
