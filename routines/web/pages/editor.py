"""The form for a routine or a flow."""

from typing import Any, Literal

from fastapi import APIRouter, Request, Response
from starlette.exceptions import HTTPException

from routines import Conflict, Routines
from routines.model import names
from routines.model.masking import mask
from routines.model.states import Kind
from routines.schedule.timing import MOMENTS
from routines.schedule.values import moment, to_datetime
from routines.web.editing import version_of
from routines.web.forms import build_form, on_clock
from routines.web.inputs import Rt
from routines.web.owners import where_to_edit
from routines.web.pages.common import show, zone_of
from routines.web.paths import Id
from routines.web.specs import routine_spec

router = APIRouter()


@router.get("/new/{kind}")
def new(request: Request, rt: Rt, kind: Literal["routine", "flow"]) -> Response:
    return _editor(request, rt, kind, None, routine=None, version=None, changes=[], needs_zone=False)


@router.get("/routines/{id}/edit")
def edit(request: Request, rt: Rt, id: Id, zone: str = "", since: str = "") -> Response:
    """`zone` is the viewer's. With `since`, it also says who has changed the routine since then."""
    read_at = rt.stats.now()
    found = rt.require(id, recent=1)
    if owner := where_to_edit(rt, found):
        raise Conflict(owner.replace("`", ""))
    if found.kind == Kind.FLOW:
        flow = rt.flows.require(found.id.removeprefix(names.FLOW))
        kind, stored, shown = "flow", flow.spec, mask(flow).spec
    else:
        kind, stored, shown = "routine", routine_spec(found), routine_spec(mask(found))
    known_zone = shown.get("tz") or zone_of(rt, found.agent)
    local = on_clock(shown, known_zone or zone)
    first = to_datetime(moment("since", since)) if since else None
    changes = [
        change
        for change in (rt.audit() if first else ())
        if first and change.at >= first and change.target == found.id and change.action.startswith("routine ")
    ]
    values = {"version": version_of(rt, stored), "read_at": read_at, "changes": changes[::-1]}
    needs_zone = not known_zone and bool(shown.keys() & MOMENTS)
    return _editor(request, rt, kind, local, routine=found, needs_zone=needs_zone, **values)


def _editor(
    request: Request, rt: Routines, kind: str, spec: dict[str, Any] | None, **values: Any
) -> Response:
    if not request.state.viewer.can_write:
        raise HTTPException(403, "You may only read.")
    known = rt.catalog.registry.steps if kind == "flow" else rt.catalog.allowed_tasks()
    return show(request, rt, "editor.html", kind=kind, form=build_form(kind, spec, known), **values)
