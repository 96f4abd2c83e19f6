"""/api/sources"""

from fastapi import APIRouter

from routines.model.masking import mask
from routines.model.records import Page
from routines.model.sources import SourceStatus
from routines.web.inputs import Limit, Offset, Rt, page_of
from routines.web.paths import Id

router = APIRouter(prefix="/sources", tags=["sources"])


@router.get("", response_model=Page[SourceStatus])
def list_sources(rt: Rt, limit: Limit = 50, offset: Offset = 0) -> object:
    """List sources in order of name."""
    return mask(page_of(rt.sources.list(), limit, offset))


@router.get("/{name}", response_model=SourceStatus)
def get_source(rt: Rt, name: Id) -> object:
    """Get a source, with how its latest sync went and its first hundred bad rows."""
    return mask(rt.sources.get(name))


@router.post("/{name}/sync", status_code=202, response_model=SourceStatus)
def sync_source(rt: Rt, name: Id) -> object:
    """Ask for a sync, and get the source as it stands before that."""
    rt.sources.request([name])
    return mask(rt.sources.get(name))
