"""The dashboard's pages. They only read: their buttons call the HTTP API."""

from collections.abc import Iterable
from datetime import datetime
from itertools import chain, islice
from typing import Annotated, Any, Literal, get_args

from fastapi import APIRouter, Query, Request, Response
from starlette.exceptions import HTTPException
from starlette.responses import RedirectResponse

from routines import Conflict, NotFound, Routines
from routines.api.agent_slots import LATEST_JOBS
from routines.api.job_marks import FAILURES
from routines.api.job_ranges import STATES
from routines.api.jobs import RETRIABLE
from routines.api.missing import MOST_ROUTINES, find_missing
from routines.api.queries import MOST_EXAMINED
from routines.api.searching import AGENT_STATUSES, KINDS, ORDERS, STATUSES, read_filter
from routines.api.stats import WINDOWS, Window
from routines.definitions.known_agents import check_heard_of
from routines.definitions.overdue import late_in_then
from routines.definitions.pausing import read_pause
from routines.definitions.requests import is_task_group
from routines.diagnostics.demand import QueueDemand, limit_uses, queue_demands
from routines.diagnostics.why import explain
from routines.model import names
from routines.model.checks import check_id, from_json
from routines.model.masking import mask, mask_data, mask_records
from routines.model.records import Item, JobRecord, Page, Streak, children_of
from routines.model.sources import SourceStatus
from routines.model.states import Kind, State
from routines.schedule.timing import MOMENTS
from routines.schedule.values import choice, moment, to_datetime
from routines.web import charts
from routines.web.agent_runs import AgentRuns
from routines.web.editing import version_of
from routines.web.forms import build_form, on_clock
from routines.web.inputs import JobFilters, Offset, Rt, list_jobs, page_of
from routines.web.owners import where_to_edit
from routines.web.paths import Id, url
from routines.web.rendering import render
from routines.web.scheduled_queues import scheduled_queues
from routines.web.skipped import by_reason, skipping
from routines.web.specs import routine_spec
from routines.web.under_way import STAGES, Wanted, under_way
from routines.web.waiters import lines_of, shares_of, waiters_of

ROWS = 25
_GLANCE = {"routines": 20, "slots": 100}  # How far a page looks for missing runs at first.
# With more than these, what a retry would do is counted only when its button is pressed.
_FEW_RECORDS, _FEW_FAILURES = 1000, 100
router = APIRouter(include_in_schema=False)


def _page(request: Request, rt: Routines, template: str, **values: Any) -> Response:
    """Every record that a page shows is masked here."""
    values |= {
        "now": rt.stats.now(),
        "store_namespace": rt.store.namespace,
        "global_pause": rt.global_pause(),
    }
    return render(request, template, **mask_records(values))


def _menu(name: str, words: Iterable[str]) -> dict[str, str]:
    return {"": f"any {name}"} | {word: word for word in words}


@router.get("/")
def overview(request: Request, rt: Rt, window: str = "1h") -> Response:
    activity = rt.stats.activity(read_filter("window", window, get_args(Window)) or "1h")
    forecast = rt.stats.forecast()
    return _page(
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
    return _page(request, rt, "skipped.html", page=page, since=to_datetime(first), cursor=cursor, **shown)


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
    menus = {"kind": _menu("kind", KINDS), "status": _menu("status", STATUSES), "order": orders}
    return _page(request, rt, "routines.html", page=page, chosen=chosen, menus=menus)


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
    known_zone = shown.get("tz") or _zone_of(rt, found.agent)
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
    return _page(request, rt, "editor.html", kind=kind, form=build_form(kind, spec, known), **values)


def _zone_of(rt: Routines, agent: str | None) -> str | None:
    found = rt.agents.get(agent) if agent else None
    return found.tz if found else None


@router.get("/routines/{id}")
def routine(request: Request, rt: Rt, id: Id, at: str = "", skips: str = "", offset: Offset = 0) -> Response:
    if not rt.get(id, recent=1) and is_task_group(rt.store, rt.catalog, id):
        return _task_page(request, rt, id, offset)
    found = rt.require(id, recent=30)
    fans_out = found.kind == Kind.SYSTEM and bool(found.kwargs)
    return _page(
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
        late_in_then=_late_in_then(rt, found.id),
        waivers=[
            (to_datetime(waiver.first), to_datetime(waiver.last), waiver.by, waiver.note)
            for waiver in rt.store.deadlines.waivers(found.id)
        ],
        why=explain(rt.store, rt.catalog, found.id, at or None, None, is_brief=True),
        upcoming=rt.upcoming(id),
        skips=_first(rt.skips(id), skips, 5),
        bad_rows=_bad_rows(rt.sources.list(), None, [found.id]) if found.source else [],
        zone=_zone_of(rt, found.agent),
        failing=rt.store.listing.failing_agents(found.id, since=0, limit=0)[1],
        page=rt.jobs.list(routine=id, limit=10, offset=offset),
    )


def _late_in_then(rt: Routines, id: str | None) -> dict[str, Any] | None:
    account = late_in_then(rt.store, rt.catalog, id) if id else None
    return {"job": account.then.job, "debts": bool(account.debts)} if account and account.then else None


@router.get("/routines/{id}/failing")
def failing(request: Request, rt: Rt, id: Id, offset: Offset = 0) -> Response:
    id, listing = rt.require(id, recent=1).id, rt.store.listing
    agents, total = listing.failing_agents(id, since=0, limit=ROWS, offset=offset)
    found = zip(agents, listing.agent_streaks([(id, agent) for agent in agents]), strict=True)
    streaks = [(agent, mask(Streak.read(streak))) for agent, streak in found if streak]
    return _page(request, rt, "failing.html", id=id, page=Page(agents, total, offset, ROWS), streaks=streaks)


def _task_page(request: Request, rt: Rt, id: str, offset: int) -> Response:
    coming = [JobRecord.read(job) for job in rt.store.enqueued.coming("routine", id, 10)]
    page = rt.jobs.list(routine=id, until=coming[0].slot if coming else None, limit=10, offset=offset)
    state = {"pause": read_pause(rt.store, routine=id), "unfinished": rt.store.enqueued.by_routine([id])[0]}
    return _page(request, rt, "task.html", id=id, why=rt.why(id), coming=coming, page=page, **state)


@router.get("/jobs")
def jobs(request: Request, rt: Rt, chosen: JobFilters, offset: Offset = 0) -> Response:
    page = list_jobs(rt, ROWS, offset, **{name: value or None for name, value in chosen.items()})
    counts = rt.jobs.counts()
    shown = {"chosen": chosen, "times": _times(chosen), "counts": counts, "in_redis": sum(counts.values())}
    counts[State.CANCELLED] = rt.store.history.ids_in(State.CANCELLED, 0, 0)[1]  # With those that still run.
    shown["has_archive"] = bool(rt.settings.archive_url)
    return _page(request, rt, "jobs.html", page=page, **shown)


def _times(chosen: dict[str, str]) -> dict[str, datetime]:
    return {name: to_datetime(moment(name, chosen[name])) for name in ("since", "until") if chosen.get(name)}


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
    few = len(rt.store.timers.code_ids()) + _GLANCE["routines"]
    most = None if id or whose or routines == "all" or rt.store.listing.count() <= few else few
    span = since or None, until or None
    page = find_missing(rt.store, rt.catalog, id, whose, *span, offset, ROWS, routines=most, is_brief=True)
    if whose and not page.total:
        check_heard_of(rt.store, rt.catalog, whose)
    shown = {"chosen": chosen, "times": _times(chosen), "looked_at": most, "most_routines": MOST_ROUTINES}
    return _page(request, rt, "missing.html", page=page, late_in_then=_late_in_then(rt, id), **shown)


@router.get("/retry-failures")
def retry_failures(request: Request, rt: Rt, given: JobFilters) -> Response:
    chosen: dict[str, Any] = {name: value for name, value in given.items() if value}
    state = read_filter("state", given["state"], RETRIABLE)
    counts = rt.jobs.counts()
    failures = sum(counts[each] for each in ([state] if state else FAILURES))
    is_costly = failures > _FEW_FAILURES or sum(counts.values()) > _FEW_RECORDS
    shown = None if is_costly else rt.jobs.retry_many(**chosen, dry_run=True)
    values = {"chosen": chosen, "times": _times(chosen), "shown": shown}
    return _page(request, rt, "retry_many.html", **values)


@router.get("/find-job")
def find_job(request: Request, rt: Rt, id: str) -> Response:
    return RedirectResponse(url(request, "jobs", rt.jobs.find(id).id), 303)


@router.get("/jobs/{id}")
def job(request: Request, rt: Rt, id: Id, state: str = "", offset: Offset = 0) -> Response:
    found = rt.jobs.require(id)
    children = rt.jobs.list(
        parent=found.id, state=read_filter("state", state, STATES), limit=ROWS, offset=offset
    )
    plan = rt.jobs.plan_retry(found.id) if found.ended_at and not _is_large(rt, found) else None
    return _page(request, rt, "job.html", job=found, plan=plan, page=children, state=state)


def _is_large(rt: Routines, job: JobRecord) -> bool:
    """Whether it is a fan-out whose retry would take long to plan."""
    entry = rt.store.timers.entry(job.routine) if job.kind == Kind.SYSTEM else None
    if not (entry and entry.definition.fans_out):
        return False
    slot = moment("slot", job.slot)
    sizes = [sum(children_of(each).values()) for each in rt.store.history.between(job.routine, slot, slot)]
    return (sum(sizes) or rt.store.agents.count()) > _FEW_RECORDS


@router.get("/agents")
def agents(
    request: Request, rt: Rt, search: str = "", prefix: str = "", status: str = "", offset: Offset = 0
) -> Response:
    wanted = read_filter("status", status, AGENT_STATUSES)
    page = rt.agents.list(
        search=search, prefix=prefix, status=wanted, limit=ROWS, offset=offset, count_all=False
    )
    chosen = {"search": search, "prefix": prefix, "status": status}
    menus = {"status": _menu("status", AGENT_STATUSES)}
    return _page(request, rt, "agents.html", page=page, chosen=chosen, menus=menus)


@router.get("/agents/{id}")
def agent(
    request: Request, rt: Rt, id: Id, skips: str = "", waived: str = "", offset: Offset = 0
) -> Response:
    coming, id = rt.agents.coming(id, 10), id.strip()
    page = rt.jobs.list(agent=id, until=coming[0].slot if coming else None, limit=10, offset=offset)
    sources = rt.sources.list()
    bad_rows = _bad_rows(sources, id, rt.store.listing.owned_by(id))
    # An agent that the application's own function supplies has jobs, but no record.
    found = rt.agents.get(id) if page.total or coming or bad_rows else rt.agents.require(id)
    owned = rt.list(agent=id, limit=10, recent=12)
    routines = [*rt.agents.schedules(id), *owned]
    runs = AgentRuns(rt, id, routines, **_GLANCE)
    rows = list(map(runs.with_owed, routines))
    latest = [routine.recent[0].job for routine in rows if routine.recent]
    shown = {
        "agent": found,
        "pause": rt.agents.pause_of(id),
        "is_retired": bool(found and not found.active and rt.store.agents.presence([id])),
        "rows": rows,
        "coming": coming,
        "missing": runs.missing,
        "waived": _first(runs.waived(), waived, 5),
        "lines": lines_of(rt, id, runs.owing, 5),
        "latest": [job for each in latest if each and (job := rt.jobs.get(each))],
        "skips": _first(rt.agents.skips(id), skips, 10),
        "is_busy": page.total > LATEST_JOBS,
        "sources": sources,
        "bad_rows": bad_rows,
    }
    return _page(request, rt, "agent.html", id=id, owned=owned, page=page, **shown)


def _first(items: list[Item], wanted: str, few: int) -> Page[Item]:
    """Return the first few of a card's items, unless the viewer has asked for all."""
    return page_of(items, len(items) if wanted == "all" else few, 0)


def _bad_rows(sources: list[SourceStatus], agent: str | None, owned: list[str]) -> list[tuple[str, str, str]]:
    """Return the source, id and problem of each bad row that is or names this agent, or is one of these."""
    ids = set(owned)
    return [
        (source.name, id, problem)
        for source in sources
        for id, problem in source.problems.items()
        if (id == agent if source.of == "agents" else id in ids or source.problem_agents.get(id, "") == agent)
    ]


@router.get("/backlogs")
def backlogs(request: Request, rt: Rt) -> Response:
    return _page(request, rt, "backlogs.html", backlogs=rt.backlogs.list())


@router.get("/backlogs/{name}")
def backlog(request: Request, rt: Rt, name: Id, offset: Offset = 0) -> Response:
    found = rt.backlogs.get(name)
    dead = rt.backlogs.dead(name, limit=ROWS, offset=offset)
    passes = rt.jobs.list(routine=names.BACKLOG + found.name, limit=5)
    return _page(request, rt, "backlog.html", backlog=found, page=dead, passes=passes)


@router.get("/backlogs/{name}/{part}")
def backlog_items(
    request: Request, rt: Rt, name: Id, part: Literal["waiting", "leased"], offset: Offset = 0
) -> Response:
    found = rt.backlogs.get(name)
    texts = rt.store.backlogs.alive(found.name, offset, ROWS, leased=part == "leased")
    page = Page([mask_data(from_json(text)) for text in texts], getattr(found, part), offset, ROWS)
    return _page(request, rt, "backlog_items.html", name=found.name, part=part, page=page)


@router.get("/sources")
def sources(request: Request, rt: Rt) -> Response:
    return _page(request, rt, "sources.html", sources=rt.sources.list())


@router.get("/sources/{name}")
def source(request: Request, rt: Rt, name: Id, offset: Offset = 0) -> Response:
    if not (found := next((each for each in rt.sources.list() if each.name == name), None)):
        raise NotFound(f"name: no source is called {name!r}")
    ids = chain.from_iterable(
        rt.store.sources.owned_pages(name, "agents" if found.of == "agents" else "routines")
    )
    page = Page(sorted(islice(ids, offset, offset + ROWS)), found.owned, offset, ROWS)
    return _page(request, rt, "source.html", source=found, page=page)


@router.get("/workers")
def workers(request: Request, rt: Rt, queues: str = "", shares: Offset = 10, offset: Offset = 0) -> Response:
    page = page_of(rt.stats.workers(), ROWS, offset)
    scheduled, waiting = scheduled_queues(rt), rt.store.wait_lists.count()
    known = {name: QueueDemand(name, 0, 0, 0, 0, 0, 0, 0) for name in scheduled}
    known |= {queue.name: queue for queue in queue_demands(rt.store, rt.catalog, waiting)}
    unread = {
        name for name, queue in known.items() if not queue.workers and (queue.demand or name in scheduled)
    }
    ordered = sorted(known.values(), key=lambda queue: (queue.name not in unread, -queue.demand, queue.name))
    shown: dict[str, Any] = {"queues": _first(ordered, queues, ROWS), "unread": unread}
    shown |= {"limits": limit_uses(rt.store, rt.catalog, waiting), "waiters": waiters_of(waiting)}
    shown |= {"shares": shares_of(rt, waiting, shares)}
    return _page(request, rt, "workers.html", page=page, scheduled=scheduled, **shown)


@router.get("/workers/{stage}")
def workers_jobs(
    request: Request,
    rt: Rt,
    stage: str,
    queue: str = "",
    limit: str = "",
    worker: str = "",
    agent: str = "",
    routine: str = "",
    without: Literal["", "agent"] = "",
    offset: Offset = 0,
) -> Response:
    given = {"queue": queue, "limit": limit, "worker": worker, "agent": agent, "routine": routine}
    chosen = {name: value and check_id(name, value) for name, value in given.items()} | {"without": without}
    owner = (chosen["agent"], chosen["routine"]) if agent or routine or without else None
    wanted = Wanted(chosen["queue"], chosen["limit"], chosen["worker"], owner)
    page, unmade = under_way(rt, choice("stage", stage, tuple(STAGES)), wanted, offset, ROWS)
    return _page(
        request, rt, "under_way.html", heading=STAGES[stage], chosen=chosen, page=page, unmade=unmade
    )


@router.get("/changes")
def changes(request: Request, rt: Rt, offset: Offset = 0) -> Response:
    return _page(request, rt, "changes.html", page=page_of(rt.audit(), ROWS, offset))
