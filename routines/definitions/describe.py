"""Builds `Routine` records from what the store holds."""

from collections.abc import Iterable, Sequence
from shlex import quote
from typing import Any

from routines.errors import NotFound, suggestion
from routines.model import names
from routines.model.checks import from_json
from routines.model.entry import Definition, Entry, entry_or_none
from routines.model.limits import DEGRADED_AT
from routines.model.pauses import pause_spans
from routines.model.records import Pause, Routine, RoutineStatus, Run, Streak, when
from routines.model.states import Kind
from routines.model.stored_job import StoredJob
from routines.model.words import clock
from routines.schedule.local import next_slot
from routines.schedule.policy import Policy
from routines.schedule.recurrence import Recurrence
from routines.schedule.timing import written_timing
from routines.schedule.values import to_datetime
from routines.store import Store
from routines.store.listing import Standing
from routines.store.sources import Owner
from routines.store.timers import Stored

_UNREADABLE = Entry(0, 0, Definition(Recurrence(custom="unknown"), Policy(), ""))


def describe(store: Store, ids: Sequence[str], *, recent: int) -> list[Routine]:
    """Return the routines that exist, each with its latest `recent` runs."""
    found = _read(store, ids)
    ids = [id for id, *_ in found]
    rows = zip(found, store.history.recent(ids, recent), store.history.forgotten(ids), strict=True)
    owners = store.sources.owners("routines", ids)
    return [_routine(*row, _runs(jobs, gist, recent), owners.get(row[0])) for row, jobs, gist in rows]


def statuses(store: Store, ids: Sequence[str]) -> dict[str, str]:
    """Return the status of each routine that exists, in order, without reading its history."""
    return {id: _status(stored, entry, standing) for id, stored, entry, standing in _read(store, ids)}


def no_such_flow(store: Store, id: str) -> NotFound:
    return NotFound(f"id: no flow is named {id!r}{suggestion(id, store.timers.flow_ids(limit=2000))}")


def no_such_routine(store: Store, id: str) -> NotFound:
    if retired_at := store.sources.retired_at(id):
        return NotFound(
            f"id: {id!r} was retired at {clock(retired_at)}, as its source no longer yielded it; "
            f"`routines jobs list --routine {quote(id)}` has its runs"
        )
    if id.startswith(names.TASK):
        return NotFound(
            f"id: no routine is named {id!r}, and a task's enqueued jobs have no schedule or slots; "
            f"`routines jobs list --routine {quote(id)}` has any that are on record"
        )
    nearby, _ = store.listing.soonest(0, 2000)
    prefixed = [prefix + id for prefix in (names.FLOW, names.SYSTEM, names.BEAT)]
    exact = [name for name, stored in zip(prefixed, store.timers.read(prefixed), strict=True) if stored.entry]
    hint = suggestion(exact[0], exact) if exact else suggestion(id, nearby)
    return NotFound(f"id: no routine is named {id!r}{hint}")


def no_such_agent(store: Store, id: str, coming: Iterable[str] = ()) -> str:
    hint = _bad_row_hint(store, id) or suggestion(id, [*store.agents.ids(limit=2000), *coming])
    return f"no agent is named {id!r}{hint}"


def _bad_row_hint(store: Store, agent: str) -> str:
    """A new tenant whose row is bad has never been stored. Only a source's first bad rows are on record."""
    reports = {name: each.report for name, each in store.sources.stored().items() if each.of == "agents"}
    for name, report in reports.items():
        if problem := report.get("problems", {}).get(agent):
            return f", as its row in the source {name!r} is bad: {problem}"
    for name, report in reports.items():
        if report.get("bad", 0) > len(report.get("problems", {})):
            return (
                f"; its row may be among the {report['bad']:,} bad ones of the source {name!r}, "
                "which `routines flows reconcile-schedules` lists"
            )
    return ""


def _read(store: Store, ids: Sequence[str]) -> list[tuple[str, Stored, Entry, Standing]]:
    read = zip(ids, store.timers.read(ids), strict=True)
    found = [
        (id, stored, entry_or_none(stored.entry) or _UNREADABLE)
        for id, stored in read
        if stored.entry is not None
    ]
    standings = store.listing.standings([(id, entry.definition.agent) for id, _, entry in found])
    return [(*row, standing) for row, standing in zip(found, standings, strict=True)]


def _problem(stored: Stored, entry: Entry, standing: Standing) -> str | None:
    if standing.problem:
        return standing.problem
    if stored.score is None:
        return "it has no timer"
    return "its stored entry cannot be read" if entry is _UNREADABLE else None


def _status(stored: Stored, entry: Entry, standing: Standing) -> RoutineStatus:
    if _problem(stored, entry, standing):
        return "invalid"
    if not entry.definition.policy.enabled:
        return "disabled"
    if any("until_" not in pause for pause in standing.pauses.values()):
        return "paused"
    if not standing.is_agent_active:
        return "inactive"
    if stored.slot is None:
        return "manual" if entry.definition.recurrence.text == "{}" else "finished"
    is_degraded = any(s["count"] >= DEGRADED_AT for kind, s in standing.streaks.items() if kind != "empty")
    return "degraded" if is_degraded else "active"


def _runs(jobs: Sequence[StoredJob], gist: tuple[int, str] | None, count: int) -> list[Run]:
    runs = [Run(to_datetime(job["slot"]), job["state"], job["id"], _is_for_some(job)) for job in jobs]
    if gist and all(job["slot"] != gist[0] for job in jobs):
        runs.append(Run(to_datetime(gist[0]), gist[1], None))
        runs.sort(key=lambda run: run.slot, reverse=True)
    return runs[:count]


def _is_for_some(job: StoredJob) -> bool:
    return job["kind"] == Kind.AGENT or (
        job["kind"] == Kind.SYSTEM and "children" in job and ("retry_of" in job or "makes_up" in job)
    )


def _routine(
    id: str, stored: Stored, entry: Entry, standing: Standing, runs: list[Run], owner: Owner | None
) -> Routine:
    definition = entry.definition
    pauses = [Pause.read(scope, p) for scope, p in reversed(standing.pauses.items()) if "until_" not in p]
    streaks = {kind: Streak.read(streak) for kind, streak in standing.streaks.items()}
    status = _status(stored, entry, standing)
    return Routine(
        id=id,
        kind=names.kind_of(id),
        status=status,
        schedule=definition.recurrence.describe(),
        timing=written_timing(definition.recurrence, definition.policy),
        task=definition.task,
        args=_data(definition.args, []),
        kwargs=_data(definition.kwargs, {}),
        options=_data(definition.options, {}),
        agent=definition.agent or None,
        label=definition.label or None,
        generation=entry.generation,
        next_run=when(_next_run(entry, stored.slot, standing)) if status in ("active", "degraded") else None,
        timer=when(stored.slot),
        last_run=runs[0].slot if runs else None,
        recent=runs,
        pause=next(iter(pauses), None),
        pauses=pauses,
        streaks=streaks,
        problem=_problem(stored, entry, standing),
        owner="source" if owner else "code" if names.is_code(id) else None,
        source=owner.source if owner else None,
        edit_at=owner.edit_at if owner else None,
    )


def _next_run(entry: Entry, slot: int | None, standing: Standing) -> int | None:
    """A timer that no beat has moved since a pause was lifted still points at a slot that will be skipped."""
    recurrence, policy = entry.definition[:2]
    if recurrence.is_local:
        slot = policy.bound(next_slot(recurrence, slot, policy.max_runs))
    for pause in pause_spans(standing.pauses):
        if slot is not None and not recurrence.custom and pause.until and pause.covers(slot):
            slot = policy.bound(recurrence.after(pause.until - 1, entry.anchor))
    return slot


def _data(text: str, default: Any) -> Any:
    try:
        return from_json(text) if text else default
    except ValueError:  # Damaged by hand. Its jobs fail with the reason; a listing must still work.
        return default
