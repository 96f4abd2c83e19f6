"""/api/backlogs"""

from fastapi import APIRouter

from routines.model.masking import mask
from routines.model.records import BacklogStatus, DeadItem, Page
from routines.web.api.shapes import Counted, DeadItemsBody, PushBody, given
from routines.web.inputs import Limit, Offset, Rt, page_of
from routines.web.paths import Id

router = APIRouter(prefix="/backlogs", tags=["backlogs"])


@router.get("", response_model=Page[BacklogStatus])
def list_backlogs(rt: Rt, limit: Limit = 50, offset: Offset = 0) -> object:
    """List backlogs in order of name."""
    return mask(page_of(rt.backlogs.list(), limit, offset))


@router.get("/{name}", response_model=BacklogStatus)
def get_backlog(rt: Rt, name: Id) -> object:
    """Get a backlog's depth and its pass."""
    return mask(rt.backlogs.get(name))


@router.post("/{name}/items")
def push_items(rt: Rt, name: Id, body: PushBody) -> Counted:
    """Add up to 2,000 items."""
    return Counted(rt.backlogs.push(name, **body.given()))


@router.get("/{name}/dead", response_model=Page[DeadItem])
def list_dead_items(rt: Rt, name: Id, limit: Limit = 50, offset: Offset = 0) -> object:
    """List the items that used up their attempts, oldest first."""
    return mask(rt.backlogs.dead(name, limit=limit, offset=offset))


@router.post("/{name}/retry")
def retry_dead_items(rt: Rt, name: Id, body: DeadItemsBody | None = None) -> Counted:
    """Give dead items fresh attempts."""
    return Counted(rt.backlogs.retry(name, **given(body)))


@router.post("/{name}/discard")
def discard_dead_items(rt: Rt, name: Id, body: DeadItemsBody | None = None) -> Counted:
    """Delete dead items."""
    return Counted(rt.backlogs.discard(name, **given(body)))
