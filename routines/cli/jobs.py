"""`routines jobs`."""

import sys
from typing import Any, Literal

import click

from routines.api.job_export import FORMATS
from routines.api.job_ranges import MOST_FILTERED, STATES
from routines.cli import retrying, views
from routines.cli.context import Context
from routines.cli.group import LazyGroup
from routines.cli.job_details import print_attempts, progress_text
from routines.cli.options import (
    complete_agent,
    complete_routine,
    paging,
    parse_time,
    reporting,
    stacked,
)
from routines.cli.output import examples, print_fields, print_json, print_table, say
from routines.model.masking import mask
from routines.model.names import BACKLOG, TASK
from routines.model.records import JobRecord
from routines.model.states import State
from routines.model.words import tally

_CHILDREN = 20


@click.group(cls=LazyGroup, epilog=examples("jobs list --state failed", "jobs retry ID"))
def jobs() -> None:
    """Inspect, retry and cancel runs."""


_STATE = click.Choice(STATES, case_sensitive=False)
_filter_options = stacked(
    click.option("--routine", metavar="ID", shell_complete=complete_routine),
    click.option("--agent", metavar="ID", shell_complete=complete_agent),
    click.option("--parent", metavar="JOB", help="The children of this fan-out or flow."),
    click.option("--state", type=_STATE, metavar="STATE", help=", ".join(STATES)),
    click.option(
        "--since", metavar="TIME", callback=parse_time, help='Slots from then on, such as "2h ago".'
    ),
    click.option("--until", metavar="TIME", callback=parse_time, help="Slots before then."),
    retrying.by_option,
)


def _check_names(context: Context, routine: str | None, parent: str | None) -> None:
    """A misspelt id must not pass for a routine that never ran."""
    rt = context.rt
    if routine and not routine.startswith((BACKLOG, TASK)) and not rt.jobs.list(routine=routine, limit=1):
        rt.require(routine)
    if parent and not rt.jobs.list(parent=parent, limit=1):
        rt.jobs.require(parent)


@jobs.command("list", epilog=examples("jobs list --state failed", "jobs list --agent ada --since '2d ago'"))
@_filter_options
@paging(50)
@reporting
def list_jobs(context: Context, /, limit: int, offset: int, as_json: bool, **filters: Any) -> None:
    """List jobs: unfinished ones first, then the newest, and last those for later."""
    _check_names(context, filters["routine"], filters["parent"])
    page = context.rt.jobs.list(limit=limit, offset=offset, **filters)
    views.print_listing(page, as_json, views.JOB_COLUMNS, views.job_row, "No jobs.")
    if page.is_partial:
        click.echo("Not every job was searched, so more may match. `jobs export` finds them all.", err=True)


@jobs.command(epilog=examples("jobs export --agent ada --since 2027-03-01 --format csv > ada.csv"))
@_filter_options
@click.option("--format", type=click.Choice(FORMATS), default="jsonl", show_default=True)
@click.pass_obj
def export(context: Context, /, format: Literal["jsonl", "csv"], **filters: Any) -> None:
    """Print every job that matches, for an audit."""
    _check_names(context, filters["routine"], filters["parent"])
    for line in context.rt.jobs.export(format=format, **filters):
        if sys.stdout.isatty():
            say(line.rstrip())
        else:
            click.echo(line.encode(), nl=False)


@jobs.command(epilog=examples("jobs show ID"))
@click.argument("id")
@reporting
def show(context: Context, id: str, as_json: bool) -> None:
    """Show one job, with its steps, children, and each attempt's traceback and log."""
    job = mask(context.rt.jobs.find(id))
    if as_json:
        print_json(job)
        return
    details = job.details
    print_fields(
        {
            "Id": job.id,
            "Routine": job.routine,
            "Agent": job.agent,
            "Parent": job.parent,
            "Item": job.step and f"{job.item} of the step {job.step}",
            "State": job.status,
            "Outcome": _outcome(job),
            "Retry of": job.retry_of,
            "Rerun of": job.rerun_of,
            "Run again as": job.retried_as,
            "Reason": job.reason,
            "Error": job.error and job.error.splitlines(),
            "Trigger": job.trigger,
            "Key": job.key,
            "Slot": views.full(job.slot),
            "Due": views.full(job.due_at),
            "Sent": views.full(job.sent_at),
            "Started": views.full(job.started_at),
            "Ended": views.full(job.ended_at),
            "Took": views.took(job),
            "Attempts": job.attempts,
            "Queue": job.queue,
            "Worker": job.worker,
            "Children": tally(job.children),
            "Items": tally(job.items),
            "Progress": progress_text(job.progress),
            "Arguments": details.arguments,
            "Result": details.result,
        }
    )
    if job.steps:
        say()
        rows = ((s.name, s.state, s.items, f"{s.seconds:.2f}s", views.brief(s.error)) for s in job.steps)
        print_table(("Step", "State", "Items", "Took", "Error"), rows)
    if job.children:
        children = context.rt.jobs.list(parent=job.id, limit=MOST_FILTERED).items
        children.sort(key=lambda child: child.state == State.SUCCEEDED)
        say()
        print_table(views.JOB_COLUMNS, map(views.job_row, mask(children[:_CHILDREN])))
        if len(children) > _CHILDREN:
            say(f"For the rest: routines jobs list --parent {job.id}")
    print_attempts(details)


def _outcome(job: JobRecord) -> str | None:
    if job.completed:
        return "The cancel came too late, and the work was done."
    return "A retry has mended it." if job.mended else None


for command in (retrying.retry, retrying.retry_failed, retrying.rerun, retrying.cancel):
    jobs.add_command(command)
