"""The calls about everything at once: health, figures, the global pause and the record of changes."""

from fastapi import APIRouter

from routines.api.previewing import Preview
from routines.api.stats import Activity, Summary, Window, Worker
from routines.diagnostics.forecast import Forecast
from routines.model.masking import mask
from routines.model.records import AuditRecord, Health, Page
from routines.web.api.shapes import Changed, PauseBody, PreviewBody, given
from routines.web.inputs import Limit, Offset, Rt, page_of

router = APIRouter(tags=["overall"])


@router.get("/health", response_model=Health)
def get_health(rt: Rt) -> object:
    """Run the health checks. The status is 200 whatever they find: read `ok`."""
    return mask(rt.health())


@router.get("/stats")
def get_summary(rt: Rt) -> Summary:
    """Count routines, agents, live processes and job records."""
    return rt.stats.summary()


@router.get("/stats/activity")
def get_activity(rt: Rt, window: Window = "1h") -> Activity:
    """Get outcomes, skips and lateness over time."""
    return rt.stats.activity(window)


@router.get("/stats/forecast")
def get_forecast(rt: Rt) -> Forecast:
    """Get the coming day's slots by hour. They are estimates if `examined` is below `routines`."""
    return rt.stats.forecast()


@router.get("/workers")
def list_workers(rt: Rt, limit: Limit = 50, offset: Offset = 0) -> Page[Worker]:
    """List workers by name, with their latest reports."""
    return page_of(rt.stats.workers(), limit, offset)


@router.post("/preview")
def preview_schedule(rt: Rt, body: PreviewBody) -> Preview:
    """Get a schedule in English, with its next five slots. Nothing is stored."""
    return rt.preview(**body.given() | {"ping_url": None})  # It may be masked, and moves no slot.


@router.get("/changes", response_model=Page[AuditRecord])
def list_changes(rt: Rt, limit: Limit = 50, offset: Offset = 0) -> object:
    """List who made the latest thousand changes, newest first."""
    return mask(page_of(rt.audit(), limit, offset))


@router.post("/pause")
def pause_everything(rt: Rt, body: PauseBody | None = None) -> Changed:
    """Skip every routine's slots, and hold backlogs."""
    return Changed(rt.pause_all(**given(body)))


@router.post("/resume")
def resume_everything(rt: Rt) -> Changed:
    """Lift the pause of everything. Routines and agents that were paused by name stay so."""
    return Changed(rt.resume_all())
