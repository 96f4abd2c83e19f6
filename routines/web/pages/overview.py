"""The overview, the skipped slots that it counts, and the log of changes."""

from typing import Annotated, get_args

from fastapi import APIRouter, Query, Request, Response

from routines.api.queries import MOST_EXAMINED
from routines.api.searching import read_filter
from routines.api.stats import WINDOWS, Window
from routines.schedule.values import moment, to_datetime
from routines.web import charts
from routines.web.inputs import Offset, Rt, page_of
from routines.web.pages.common import ROWS, show
from routines.web.skipped import by_reason, skipping

router = APIRouter()


@router.get("/")
def overview(request: Request, rt: Rt, window: str = "1h") -> Response:
    activity = rt.stats.activity(read_filter("window", window, get_args(Window)) or "1h")
    forecast = rt.stats.forecast()
    return show(
        request,
        rt,
        "overview.html",
        window=window.strip().lower(),
        windows=WINDOWS,
        health=rt.health(),
        summary=rt.stats.summary(),
        total=activity.total,
        forecast=forecast,
        runs_chart=charts.runs_chart(activity),
        lateness_chart=charts.lateness_chart(activity),
        load_chart=charts.load_chart(forecast),
        soonest=rt.next_up(),
        most_examined=MOST_EXAMINED,
        failures=rt.jobs.list(state="failed", limit=5),
    )


@router.get("/skipped")
def skipped(
    request: Request,
    rt: Rt,
    since: str,
    cursor: Annotated[int, Query(ge=0, lt=2**63)] = 0,
    offset: Offset = 0,
) -> Response:
    first = moment("since", since)
    page, further = skipping(rt.store, first, cursor, offset, ROWS)
    shown = {"skips": [skip for id in page for skip in by_reason(rt.store, id, first)], "further": further}
    return show(request, rt, "skipped.html", page=page, since=to_datetime(first), cursor=cursor, **shown)


@router.get("/changes")
def changes(request: Request, rt: Rt, offset: Offset = 0) -> Response:
    return show(request, rt, "changes.html", page=page_of(rt.audit(), ROWS, offset))
