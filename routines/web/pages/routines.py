"""The list of routines, and the page of one."""

from fastapi import APIRouter, Request, Response

from routines.api.searching import KINDS, ORDERS, STATUSES, read_filter
from routines.definitions.pausing import read_pause
from routines.definitions.requests import is_task_group
from routines.diagnostics.why import explain
from routines.model import names
from routines.model.masking import mask
from routines.model.records import JobRecord, Page, Streak
from routines.model.states import Kind
from routines.schedule.values import to_datetime
from routines.web.inputs import Offset, Rt
from routines.web.owners import where_to_edit
from routines.web.pages.common import ROWS, bad_rows_of, first_few, menu, show, then_note, zone_of
from routines.web.paths import Id

router = APIRouter()


@router.get("/routines")
def routines(
    request: Request,
    rt: Rt,
    search: str = "",
    kind: str = "",
    agent: str = "",
    status: str = "",
    order: str = "",
    offset: Offset = 0,
) -> Response:
    page = rt.list(
        search=search,
        kind=read_filter("kind", kind, KINDS),
        agent=agent or None,
        status=read_filter("status", status, STATUSES),
        order=read_filter("order", order, ORDERS) or "soonest",
        limit=ROWS,
        offset=offset,
        recent=12,
        count_all=False,
    )
    chosen = {"search": search, "kind": kind, "agent": agent, "status": status, "order": order}
    orders = {"": "soonest first", "id": "in order of id"}
    menus = {"kind": menu("kind", KINDS), "status": menu("status", STATUSES), "order": orders}
    return show(request, rt, "routines.html", page=page, chosen=chosen, menus=menus)


@router.get("/routines/{id}")
def routine(request: Request, rt: Rt, id: Id, at: str = "", skips: str = "", offset: Offset = 0) -> Response:
    if not rt.get(id, recent=1) and is_task_group(rt.store, rt.catalog, id):
        return _task_page(request, rt, id, offset)
    found = rt.require(id, recent=30)
    fans_out = found.kind == Kind.SYSTEM and bool(found.kwargs)
    return show(
        request,
        rt,
        "routine.html",
        routine=found,
        flow=rt.flows.get(found.id.removeprefix(names.FLOW)) if found.kind == Kind.FLOW else None,
        owner=where_to_edit(rt, found),
        at=at,
        fans_out=fans_out,
        grid=request.app.state.grids.get(rt, found.id) if fans_out else None,
        overdue=[to_datetime(slot) for slot in rt.store.deadlines.overdue(found.id) or ()],
        late_in_then=then_note(rt, found.id),
        waivers=[
            (to_datetime(waiver.first), to_datetime(waiver.last), waiver.by, waiver.note)
            for waiver in rt.store.deadlines.waivers(found.id)
        ],
        why=explain(rt.store, rt.catalog, found.id, at or None, None, is_brief=True),
        upcoming=rt.upcoming(id),
        skips=first_few(rt.skips(id), skips, 5),
        bad_rows=bad_rows_of(rt.sources.list(), None, [found.id]) if found.source else [],
        zone=zone_of(rt, found.agent),
        failing=rt.store.listing.failing_agents(found.id, since=0, limit=0)[1],
        page=rt.jobs.list(routine=id, limit=10, offset=offset),
    )


@router.get("/routines/{id}/failing")
def failing(request: Request, rt: Rt, id: Id, offset: Offset = 0) -> Response:
    id, listing = rt.require(id, recent=1).id, rt.store.listing
    agents, total = listing.failing_agents(id, since=0, limit=ROWS, offset=offset)
    found = zip(agents, listing.agent_streaks([(id, agent) for agent in agents]), strict=True)
    streaks = [(agent, mask(Streak.read(streak))) for agent, streak in found if streak]
    return show(request, rt, "failing.html", id=id, page=Page(agents, total, offset, ROWS), streaks=streaks)


def _task_page(request: Request, rt: Rt, id: str, offset: int) -> Response:
    coming = [JobRecord.read(job) for job in rt.store.enqueued.coming("routine", id, 10)]
    page = rt.jobs.list(routine=id, until=coming[0].slot if coming else None, limit=10, offset=offset)
    state = {"pause": read_pause(rt.store, routine=id), "unfinished": rt.store.enqueued.by_routine([id])[0]}
    return show(request, rt, "task.html", id=id, why=rt.why(id), coming=coming, page=page, **state)
