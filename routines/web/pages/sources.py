"""Sources and what they own."""

from itertools import chain, islice

from fastapi import APIRouter, Request, Response

from routines import NotFound
from routines.model.records import Page
from routines.web.inputs import Offset, Rt
from routines.web.pages.common import ROWS, show
from routines.web.paths import Id

router = APIRouter()


@router.get("/sources")
def sources(request: Request, rt: Rt) -> Response:
    return show(request, rt, "sources.html", sources=rt.sources.list())


@router.get("/sources/{name}")
def source(request: Request, rt: Rt, name: Id, offset: Offset = 0) -> Response:
    if not (found := next((each for each in rt.sources.list() if each.name == name), None)):
        raise NotFound(f"name: no source is called {name!r}")
    ids = chain.from_iterable(
        rt.store.sources.owned_pages(name, "agents" if found.of == "agents" else "routines")
    )
    page = Page(sorted(islice(ids, offset, offset + ROWS)), found.owned, offset, ROWS)
    return show(request, rt, "source.html", source=found, page=page)
