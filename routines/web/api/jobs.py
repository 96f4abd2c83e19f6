"""/api/jobs"""

from collections.abc import Iterator
from itertools import chain, islice
from typing import Any, Literal

from fastapi import APIRouter
from starlette.responses import StreamingResponse

from routines.api.job_ranges import STATES, TimeFilter
from routines.api.searching import read_filter
from routines.definitions.requests import is_task_group
from routines.model.masking import mask
from routines.model.records import JobRecord, Page, Retries, RetryPlan
from routines.web import inputs
from routines.web.api.runs import CancelBody, EnqueueBody, EnqueueManyBody, IdempotencyKey, RetryManyBody
from routines.web.api.shapes import Counted, Started, StartedMany, given
from routines.web.inputs import Limit, Offset, Rt
from routines.web.paths import Id

router = APIRouter(prefix="/jobs", tags=["jobs"])
_MEDIA_TYPES = {"jsonl": "application/x-ndjson", "csv": "text/csv"}


@router.get("", response_model=Page[JobRecord])
def list_jobs(
    rt: Rt,
    routine: str | None = None,
    agent: str | None = None,
    parent: str | None = None,
    state: str | None = None,
    since: str | None = None,
    until: str | None = None,
    by: TimeFilter = "slot",
    limit: Limit = 50,
    offset: Offset = 0,
) -> object:
    """List jobs, newest first. If a search stopped after about 5,000, the page `is_partial`."""
    filters = {"routine": routine, "agent": agent, "parent": parent, "since": since, "until": until}
    return mask(inputs.list_jobs(rt, limit, offset, state=state, by=by, **filters))


@router.post("", status_code=202)
def enqueue(rt: Rt, body: EnqueueBody, idempotency_key: IdempotencyKey = None) -> Started:
    """Run an allowed Celery task once, now or later. `Idempotency-Key` stands in for `key`."""
    fields: dict[str, Any] = {"key": idempotency_key, **body.given()}
    return Started(rt.enqueue(**fields))


@router.post("/batch", status_code=202)
def enqueue_many(rt: Rt, body: EnqueueManyBody) -> StartedMany:
    """Enqueue several tasks. If one is bad, or there is no room for all, none is stored."""
    return StartedMany(rt.enqueue_many(job.given() for job in body.given()["jobs"]))


@router.get(
    "/export",
    response_class=StreamingResponse,
    responses={200: {"content": {kind: {} for kind in _MEDIA_TYPES.values()}}},
)
def export_jobs(
    rt: Rt,
    routine: str | None = None,
    agent: str | None = None,
    parent: str | None = None,
    state: str | None = None,
    since: str | None = None,
    until: str | None = None,
    by: TimeFilter = "slot",
    children: bool = True,
    format: Literal["jsonl", "csv"] = "jsonl",
) -> StreamingResponse:
    """Stream every job that matches, with its details, for an audit."""
    wanted = read_filter("state", state, STATES)
    lines = rt.jobs.export(
        routine=routine,
        agent=agent,
        parent=parent,
        state=wanted,
        since=since,
        until=until,
        by=by,
        children=children,
        format=format,
    )
    chunks: Iterator[str] = iter(lambda: "".join(islice(lines, 100)), "")
    first = next(chunks, "")  # While an outage can still be answered with a status.
    headers = {"Content-Disposition": f'attachment; filename="jobs.{format}"'}
    return StreamingResponse(chain([first], chunks), media_type=_MEDIA_TYPES[format], headers=headers)


@router.get("/{id}", response_model=JobRecord)
def get_job(rt: Rt, id: Id) -> object:
    """Get a job with its steps and details."""
    return mask(rt.jobs.require(id))


@router.post("/retry")
def retry_jobs(rt: Rt, body: RetryManyBody) -> Retries:
    """Retry the failures that match, or with `dry_run` count them."""
    filters = body.given()
    retries = rt.jobs.retry_many(**filters)
    is_routine = filters.get("routine") and not is_task_group(rt.store, rt.catalog, filters["routine"])
    if is_routine and not (retries.count or retries.left_out):
        rt.require(filters["routine"])  # A misspelt id must not pass for a routine that never failed.
    return retries


@router.get("/{id}/retry", response_model=RetryPlan)
def plan_retry(rt: Rt, id: Id) -> object:
    """Say what a retry would run, and what it would leave out."""
    return mask(rt.jobs.plan_retry(id))


@router.post("/{id}/retry", status_code=202)
def retry_job(rt: Rt, id: Id) -> Started:
    """Do what an ended job left undone, as a new job. A repeated request returns the same one."""
    return Started(rt.jobs.retry(id))


@router.post("/{id}/rerun", status_code=202)
def rerun_job(rt: Rt, id: Id) -> Started:
    """Run an ended job's slot again from the start, even what has succeeded."""
    return Started(rt.jobs.rerun(id))


@router.post("/{id}/cancel")
def cancel_job(rt: Rt, id: Id, body: CancelBody | None = None) -> Counted:
    """Cancel a job and its unfinished children. A plain step that is running runs on, unless terminated."""
    return Counted(len(rt.jobs.cancel(id, **given(body))))
