"""The list of jobs, the page of one, and the retry of many."""

from typing import Any

from fastapi import APIRouter, Request, Response
from starlette.responses import RedirectResponse

from routines import Routines
from routines.api.job_marks import FAILURES
from routines.api.job_ranges import STATES
from routines.api.jobs import RETRIABLE
from routines.api.searching import read_filter
from routines.model.records import JobRecord, children_of
from routines.model.states import Kind, State
from routines.schedule.values import moment
from routines.web.inputs import JobFilters, Offset, Rt, list_jobs
from routines.web.pages.common import ROWS, show, times_of
from routines.web.paths import Id, url

# With more than these, what a retry would do is counted only when its button is pressed.
_FEW_RECORDS, _FEW_FAILURES = 1000, 100
router = APIRouter()


@router.get("/jobs")
def jobs(request: Request, rt: Rt, chosen: JobFilters, offset: Offset = 0) -> Response:
    page = list_jobs(rt, ROWS, offset, **{name: value or None for name, value in chosen.items()})
    counts = rt.jobs.counts()
    shown = {"chosen": chosen, "times": times_of(chosen), "counts": counts, "in_redis": sum(counts.values())}
    counts[State.CANCELLED] = rt.store.history.ids_in(State.CANCELLED, 0, 0)[1]  # With those that still run.
    shown["has_archive"] = bool(rt.settings.archive_url)
    return show(request, rt, "jobs.html", page=page, **shown)


@router.get("/retry-failures")
def retry_failures(request: Request, rt: Rt, given: JobFilters) -> Response:
    chosen: dict[str, Any] = {name: value for name, value in given.items() if value}
    state = read_filter("state", given["state"], RETRIABLE)
    counts = rt.jobs.counts()
    failures = sum(counts[each] for each in ([state] if state else FAILURES))
    is_costly = failures > _FEW_FAILURES or sum(counts.values()) > _FEW_RECORDS
    shown = None if is_costly else rt.jobs.retry_many(**chosen, dry_run=True)
    values = {"chosen": chosen, "times": times_of(chosen), "shown": shown}
    return show(request, rt, "retry_many.html", **values)


@router.get("/find-job")
def find_job(request: Request, rt: Rt, id: str) -> Response:
    return RedirectResponse(url(request, "jobs", rt.jobs.find(id).id), 303)


@router.get("/jobs/{id}")
def job(request: Request, rt: Rt, id: Id, state: str = "", offset: Offset = 0) -> Response:
    found = rt.jobs.require(id)
    children = rt.jobs.list(
        parent=found.id, state=read_filter("state", state, STATES), limit=ROWS, offset=offset
    )
    plan = rt.jobs.plan_retry(found.id) if found.ended_at and not _is_large(rt, found) else None
    return show(request, rt, "job.html", job=found, plan=plan, page=children, state=state)


def _is_large(rt: Routines, job: JobRecord) -> bool:
    """Whether it is a fan-out whose retry would take long to plan."""
    entry = rt.store.timers.entry(job.routine) if job.kind == Kind.SYSTEM else None
    if not (entry and entry.definition.fans_out):
        return False
    slot = moment("slot", job.slot)
    sizes = [sum(children_of(each).values()) for each in rt.store.history.between(job.routine, slot, slot)]
    return (sum(sizes) or rt.store.agents.count()) > _FEW_RECORDS
