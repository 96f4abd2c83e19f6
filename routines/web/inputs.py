"""The parameters that pages and API calls share."""

from typing import Annotated

from fastapi import Depends, Query
from starlette.requests import Request

from routines import InvalidInput, Routines
from routines.api.job_ranges import MOST_FILTERED, STATES, TIMES
from routines.api.searching import read_filter
from routines.model.records import Item, JobRecord, Page

LARGEST_PAGE = 100


async def _routines_of(request: Request) -> Routines:
    rt: Routines = request.app.state.rt
    return rt


async def _job_filters(
    state: str = "", routine: str = "", agent: str = "", since: str = "", until: str = "", by: str = ""
) -> dict[str, str]:
    return {"state": state, "routine": routine, "agent": agent, "since": since, "until": until, "by": by}


Rt = Annotated[Routines, Depends(_routines_of)]
JobFilters = Annotated[dict[str, str], Depends(_job_filters)]  # As a page's form sends them.
Limit = Annotated[int, Query(ge=1, le=LARGEST_PAGE)]
Offset = Annotated[int, Query(ge=0, le=10**8)]


def page_of(items: list[Item], limit: int, offset: int) -> Page[Item]:
    return Page(items[offset : offset + limit], len(items), offset, limit)


def list_jobs(rt: Routines, limit: int, offset: int, **filters: str | None) -> Page[JobRecord]:
    """Without a filter, a page is merged from every state's index, at a cost that grows with its depth."""
    if offset > MOST_FILTERED and not any(value for name, value in filters.items() if name != "by"):
        raise InvalidInput(f"offset: over {MOST_FILTERED:,}; choose a routine, an agent or a state")
    state = read_filter("state", filters.pop("state", None), STATES)
    by = read_filter("by", filters.pop("by", None), TIMES) or "slot"
    return rt.jobs.list(state=state, by=by, limit=limit, offset=offset, **filters)
