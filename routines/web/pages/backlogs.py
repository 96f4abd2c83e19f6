"""Backlogs and their items."""

from typing import Literal

from fastapi import APIRouter, Request, Response

from routines.model import names
from routines.model.checks import from_json
from routines.model.masking import mask_data
from routines.model.records import Page
from routines.web.inputs import Offset, Rt
from routines.web.pages.common import ROWS, show
from routines.web.paths import Id

router = APIRouter()


@router.get("/backlogs")
def backlogs(request: Request, rt: Rt) -> Response:
    return show(request, rt, "backlogs.html", backlogs=rt.backlogs.list())


@router.get("/backlogs/{name}")
def backlog(request: Request, rt: Rt, name: Id, offset: Offset = 0) -> Response:
    found = rt.backlogs.get(name)
    dead = rt.backlogs.dead(name, limit=ROWS, offset=offset)
    passes = rt.jobs.list(routine=names.BACKLOG + found.name, limit=5)
    return show(request, rt, "backlog.html", backlog=found, page=dead, passes=passes)


@router.get("/backlogs/{name}/{part}")
def backlog_items(
    request: Request, rt: Rt, name: Id, part: Literal["waiting", "leased"], offset: Offset = 0
) -> Response:
    found = rt.backlogs.get(name)
    texts = rt.store.backlogs.alive(found.name, offset, ROWS, leased=part == "leased")
    page = Page([mask_data(from_json(text)) for text in texts], getattr(found, part), offset, ROWS)
    return show(request, rt, "backlog_items.html", name=found.name, part=part, page=page)
