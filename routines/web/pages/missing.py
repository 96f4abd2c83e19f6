"""The list of runs that were owed and have no success."""

from fastapi import APIRouter, Request, Response

from routines.api.missing import MOST_ROUTINES, find_missing
from routines.definitions.known_agents import check_heard_of
from routines.model.checks import check_id
from routines.web.inputs import Offset, Rt
from routines.web.pages.common import GLANCE, ROWS, show, then_note, times_of

router = APIRouter()


@router.get("/missing")
def missing(
    request: Request,
    rt: Rt,
    routine: str = "",
    agent: str = "",
    since: str = "",
    until: str = "",
    routines: str = "",
    offset: Offset = 0,
) -> Response:
    chosen = {"routine": routine, "agent": agent, "since": since, "until": until}
    id, whose = (check_id(name, chosen[name]) if chosen[name] else None for name in ("routine", "agent"))
    few = len(rt.store.timers.code_ids()) + GLANCE["routines"]
    most = None if id or whose or routines == "all" or rt.store.listing.count() <= few else few
    span = since or None, until or None
    page = find_missing(rt.store, rt.catalog, id, whose, *span, offset, ROWS, routines=most, is_brief=True)
    if whose and not page.total:
        check_heard_of(rt.store, rt.catalog, whose)
    shown = {"chosen": chosen, "times": times_of(chosen), "looked_at": most, "most_routines": MOST_ROUTINES}
    return show(request, rt, "missing.html", page=page, late_in_then=then_note(rt, id), **shown)
