"""How records look in a terminal. Times are local, and secrets are masked."""

import json
from collections.abc import Callable, Iterable, Mapping, Sequence
from datetime import UTC, datetime
from typing import Any, TypeVar

import click

from routines.cli.output import print_fields, print_json, print_table, say
from routines.model.masking import mask
from routines.model.records import Agent, JobRecord, Page, Pause, Routine
from routines.model.words import span, tally

Item = TypeVar("Item")
_UNITS = (("d", 86_400), ("h", 3_600), ("m", 60), ("s", 1))
_LONGEST_CELL = 120

ROUTINE_COLUMNS = ("Status", "Schedule", "Next run", "Last run", "Outcome")
JOB_COLUMNS = ("Id", "Routine", "Agent", "Slot", "State", "Took", "Detail")


def local(time: datetime | None) -> str | None:
    return f"{time.astimezone():%Y-%m-%d %H:%M:%S}" if time else None


def relative(time: datetime | None) -> str | None:
    """Return text such as "in 2h 5m" or "40s ago"."""
    if time is None:
        return None
    ahead = round((time - datetime.now(UTC)).total_seconds())
    left = abs(ahead)
    parts: list[str] = []
    for unit, size in _UNITS:
        count, left = divmod(left, size)
        if count or parts:
            parts.append(f"{count}{unit}" if count else "")
    text = " ".join(parts[:2]).strip()
    return "now" if not text else f"in {text}" if ahead > 0 else f"{text} ago"


def full(time: datetime | None) -> str | None:
    return f"{local(time)} {time.astimezone():%Z} ({relative(time)})" if time else None


def data(value: object, hide: Callable[[object], object] = mask) -> str | None:
    """Return masked JSON on one line, or None for an empty list or table."""
    return None if value in ([], {}) else json.dumps(hide(value), ensure_ascii=False, default=str)


def brief(text: str | None) -> str | None:
    return text if text is None or len(text) <= _LONGEST_CELL else f"{text[: _LONGEST_CELL - 3]}..."


def pause_text(*pauses: Pause | None) -> str | None:
    """Name each person who has paused, with their note."""
    scopes = {"all": " with --all", "agent": " with --agent"}
    texts = (
        f"since {full(each.since)}, by {each.by}{scopes.get(each.scope, '')}"
        + (f": {each.note}" if each.note else "")
        for pause in pauses
        if pause
        for each in (pause, *pause.also)
    )
    return "; and ".join(texts) or None


def print_listing(
    items: Page[Item] | Sequence[Item],
    as_json: bool,
    headings: Sequence[str],
    row: Callable[[Item], Sequence[object]],
    empty: str,
) -> None:
    """Print an array or a table. That more rows exist goes to standard error."""
    shown = [mask(item) for item in items]
    if as_json:
        print_json(shown)
    elif isinstance(items, Page) and items.total and not shown:
        say(f"That is past the end of {items.total:,}.")
    else:
        print_table(headings, map(row, shown), empty=empty)
    if isinstance(items, Page) and (end := items.offset + len(shown)) < items.total:
        click.echo(f"{len(shown):,} of {items.total:,}. For more, add --offset {end} or --limit.", err=True)


def routine_cells(routine: Routine | None) -> list[object]:
    if routine is None:
        return ["invalid", None, None, None, None]
    outcome = routine.recent[0].outcome if routine.recent else None
    return [routine.status, routine.schedule, relative(routine.next_run), relative(routine.last_run), outcome]


def owner_text(owned: Routine | Agent) -> str | None:
    return owned.source and f"the source {owned.source}; change it in {owned.edit_at}"


def print_routine(routine: Routine, upcoming: Iterable[datetime], more: Mapping[str, Any]) -> None:
    streaks = [
        f"{streak.count:,} {kind} in a row since {local(streak.first)}: {streak.reason}"
        for kind, streak in routine.streaks.items()
    ]
    runs = [f"{local(run.slot)}  {run.outcome:<9}  {run.job or ''}".rstrip() for run in routine.recent]
    print_fields(
        {
            "Id": routine.id,
            "Label": routine.label,
            "Status": routine.status,
            "Problem": routine.problem,
            "Paused": pause_text(*routine.pauses),
            "Schedule": routine.schedule,
            "Timing": ", ".join(f"{name}={value}" for name, value in routine.timing.items()),
            "Agent": routine.agent,
            "Owner": owner_text(routine) or routine.owner,
            "Task": routine.task,
            "Arguments": data(routine.args),
            "Keywords": data(routine.kwargs),
            "Options": data(routine.options),
            **more,
            "Streaks": streaks,
            "Next runs" if routine.next_run else "Coming slots": [full(slot) for slot in upcoming],
            "Last runs": runs or "none yet",
        }
    )


def job_row(job: JobRecord) -> list[object]:
    detail = brief(job.error or job.reason or tally(job.children) or None)
    what = f"{job.routine} ({job.step} {job.item})" if job.step else job.routine
    return [job.id, what, job.agent, local(job.slot), job.status, took(job), detail]


def took(job: JobRecord) -> str | None:
    if not (job.started_at and job.ended_at):
        return None
    seconds = (job.ended_at - job.started_at).total_seconds()
    return f"{seconds:.2f}s" if seconds < 60 else span(seconds * 1000)
