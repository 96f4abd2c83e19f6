"""The calls about runs that were owed and have no success."""

from dataclasses import dataclass
from datetime import datetime

from fastapi import APIRouter
from pydantic import Field

from routines import Conflict
from routines.api.waiving import plan_waiver, waive
from routines.model.checks import check_id
from routines.model.masking import mask
from routines.model.missing import MissingRuns
from routines.model.records import Backfill
from routines.schedule.values import to_datetime
from routines.web.api.shapes import Body, Counted, given
from routines.web.inputs import Limit, Offset, Rt
from routines.web.paths import Id

router = APIRouter(tags=["missing"])


class BackfillBody(Body):
    start: str
    end: str | None = Field(None, description="The default is now.")
    agent: str | int | None = None
    dry_run: bool = False
    force: bool = Field(
        False, description="Include slots that are waived, owed to no agent, or too old to tell."
    )


class ServeBody(Body):
    slots: list[str] = Field(min_length=1, max_length=100)
    agent: str | int | None = None


class WaiverBody(Body):
    note: str = Field("", description="Why. Only a dry run needs none.")
    slot: str | None = Field(None, description="The default is all past their deadline and not under way.")
    dry_run: bool = False
    through: str | None = Field(None, description="Later slots are left out.")
    what: str | None = Field(None, description="From a dry run. If it no longer holds, nothing is waived.")


@dataclass
class Waived:
    slots: int
    runs: int
    through: datetime
    what: str
    left_out: dict[str, int]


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


@router.post("/routines/{id}/serve")
def serve_slots(rt: Rt, id: Id, body: ServeBody) -> Counted:
    """Backfill just these slots, and none between them. It counts those that were given a job."""
    due = [
        s for slot in body.slots for s in rt.backfill(id, slot, slot, agent=body.agent, dry_run=True).slots
    ]
    if not due:
        raise Conflict(
            "slots: none can be served now; each has run or is under way, owes only paused or retired "
            "agents, is waived, has lost its records, or is no longer a slot of this routine"
        )
    return Counted(sum(len(rt.backfill(id, slot, slot, agent=body.agent).slots) for slot in due))


@router.post("/routines/{id}/waive")
def waive_slots(rt: Rt, id: Id, body: WaiverBody) -> Waived:
    """Accept that slots stay unserved."""
    given(body)  # Refuses unknown fields.
    plan = plan_waiver(rt.store, rt.catalog, check_id("id", id), body.slot, body.through)
    if body.what not in (None, plan.in_words):
        raise Conflict(f"what: it has changed to {plan.in_words}, so nothing was waived")
    if not body.dry_run:
        waive(rt.store, rt.catalog, plan, body.note)
    left_out = {"still under way": len(plan.running)} if plan.running else {}
    return Waived(len(plan.slots), plan.runs, to_datetime(plan.slots[-1]), plan.in_words, left_out)
