"""/api/jobs"""

from fastapi import APIRouter

from routines.model.masking import mask
from routines.model.records import JobRecord, Page
from routines.web import inputs
from routines.web.api.shapes import Counted, Started
from routines.web.inputs import Limit, Offset, Rt
from routines.web.paths import Id

router = APIRouter(prefix="/jobs", tags=["jobs"])


@router.get("", response_model=Page[JobRecord])
def list_jobs(
    rt: Rt,
    routine: str | None = None,
    agent: str | None = None,
    parent: str | None = None,
    state: str | None = None,
    limit: Limit = 50,
    offset: Offset = 0,
) -> object:
    """List jobs, newest first. Several filters search the latest 5,000 of the parent, agent or routine."""
    return mask(inputs.list_jobs(rt, limit, offset, routine=routine, agent=agent, parent=parent, state=state))


@router.get("/{id}", response_model=JobRecord)
def get_job(rt: Rt, id: Id) -> object:
    """Get a job with its steps."""
    return mask(rt.jobs.require(id))


@router.post("/{id}/retry", status_code=202)
def retry_job(rt: Rt, id: Id) -> Started:
    """Run an ended job's slot again, as a new job. A fan-out retries its failures."""
    return Started(rt.jobs.retry(id))


@router.post("/{id}/cancel")
def cancel_job(rt: Rt, id: Id) -> Counted:
    """Cancel a job and its unfinished children. A running step runs on."""
    return Counted(len(rt.jobs.cancel(id)))
