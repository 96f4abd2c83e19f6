"""The list of agents, and the page of one."""

from fastapi import APIRouter, Request, Response

from routines.api.agent_slots import LATEST_JOBS
from routines.api.searching import AGENT_STATUSES, read_filter
from routines.web.agent_runs import AgentRuns
from routines.web.inputs import Offset, Rt
from routines.web.pages.common import GLANCE, ROWS, bad_rows_of, first_few, menu, show
from routines.web.paths import Id
from routines.web.waiters import lines_of

router = APIRouter()


@router.get("/agents")
def agents(
    request: Request, rt: Rt, search: str = "", prefix: str = "", status: str = "", offset: Offset = 0
) -> Response:
    wanted = read_filter("status", status, AGENT_STATUSES)
    page = rt.agents.list(
        search=search, prefix=prefix, status=wanted, limit=ROWS, offset=offset, count_all=False
    )
    chosen = {"search": search, "prefix": prefix, "status": status}
    menus = {"status": menu("status", AGENT_STATUSES)}
    return show(request, rt, "agents.html", page=page, chosen=chosen, menus=menus)


@router.get("/agents/{id}")
def agent(
    request: Request, rt: Rt, id: Id, skips: str = "", waived: str = "", offset: Offset = 0
) -> Response:
    coming, id = rt.agents.coming(id, 10), id.strip()
    page = rt.jobs.list(agent=id, until=coming[0].slot if coming else None, limit=10, offset=offset)
    sources = rt.sources.list()
    bad_rows = bad_rows_of(sources, id, rt.store.listing.owned_by(id))
    # An agent that the application's own function supplies has jobs, but no record.
    found = rt.agents.get(id) if page.total or coming or bad_rows else rt.agents.require(id)
    owned = rt.list(agent=id, limit=10, recent=12)
    routines = [*rt.agents.schedules(id), *owned]
    runs = AgentRuns(rt, id, routines, **GLANCE)
    rows = list(map(runs.with_owed, routines))
    latest = [routine.recent[0].job for routine in rows if routine.recent]
    shown = {
        "agent": found,
        "pause": rt.agents.pause_of(id),
        "is_retired": bool(found and not found.active and rt.store.agents.presence([id])),
        "rows": rows,
        "coming": coming,
        "missing": runs.missing,
        "waived": first_few(runs.waived(), waived, 5),
        "lines": lines_of(rt, id, runs.owing, 5),
        "latest": [job for each in latest if each and (job := rt.jobs.get(each))],
        "skips": first_few(rt.agents.skips(id), skips, 10),
        "is_busy": page.total > LATEST_JOBS,
        "sources": sources,
        "bad_rows": bad_rows,
    }
    return show(request, rt, "agent.html", id=id, owned=owned, page=page, **shown)
