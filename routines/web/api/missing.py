"""The calls about runs that were owed and have no success."""

from dataclasses import dataclass

from fastapi import APIRouter
from pydantic import Field

from routines.model.masking import mask
from routines.model.missing import MissingRuns
from routines.model.records import Backfill
from routines.web.api.shapes import Body, given
from routines.web.inputs import Limit, Offset, Rt
from routines.web.paths import Id

router = APIRouter(tags=["missing"])


class BackfillBody(Body):
    start: str
    end: str | None = Field(None, description="The default is now.")
    agent: str | int | None = None
    dry_run: bool = False
    force: bool = Field(False, description="Include slots that are waived, or whose records are gone.")


class WaiverBody(Body):
    note: str
    slot: str | None = Field(None, description="The default is all that are past their deadline.")


@dataclass
class Waived:
    slots: int


@router.get("/missing", response_model=MissingRuns)
def list_missing_runs(
    rt: Rt,
    routine: str | None = None,
    agent: str | None = None,
    since: str | None = None,
    until: str | None = None,
    limit: Limit = 50,
    offset: Offset = 0,
) -> object:
    """List each agent and slot that was owed a run and has no success, newest slot first."""
    return mask(rt.missing(routine, agent=agent, since=since, until=until, limit=limit, offset=offset))


@router.post("/routines/{id}/backfill")
def backfill_routine(rt: Rt, id: Id, body: BackfillBody) -> Backfill:
    """Run past slots for those that they have missed."""
    return rt.backfill(id, **given(body))


@router.post("/routines/{id}/waive")
def waive_slots(rt: Rt, id: Id, body: WaiverBody) -> Waived:
    """Accept that slots stay unserved."""
    return Waived(rt.waive(id, **given(body)))
