"""`routines jobs`."""

import click

from routines.api.jobs import MOST_FILTERED, STATES
from routines.cli import views
from routines.cli.context import Context
from routines.cli.group import LazyGroup
from routines.cli.options import complete_agent, complete_routine, paging, wait_option
from routines.cli.output import examples, json_option, print_fields, print_json, print_table, report, say
from routines.cli.running import follow
from routines.model.masking import mask
from routines.model.names import BACKLOG
from routines.model.states import State
from routines.model.words import counted

_CHILDREN = 20


@click.group(cls=LazyGroup, epilog=examples("jobs list --state failed", "jobs retry ID"))
def jobs() -> None:
    """Inspect, retry and cancel runs."""


@jobs.command("list", epilog=examples("jobs list --state failed", "jobs list --routine flow-news --json"))
@click.option("--routine", metavar="ID", shell_complete=complete_routine)
@click.option("--agent", metavar="ID", shell_complete=complete_agent)
@click.option("--parent", metavar="JOB", help="The per-agent jobs that this job made.")
@click.option(
    "--state", type=click.Choice(STATES, case_sensitive=False), metavar="STATE", help=", ".join(STATES)
)
@paging(50)
@json_option
@click.pass_obj
def list_jobs(
    context: Context,
    routine: str | None,
    agent: str | None,
    parent: str | None,
    state: State | None,
    limit: int,
    offset: int,
    as_json: bool,
) -> None:
    """List jobs: unfinished ones first, then the newest."""
    rt = context.rt
    page = rt.jobs.list(routine=routine, agent=agent, parent=parent, state=state, limit=limit, offset=offset)
    if routine and not page.total and not routine.startswith(BACKLOG):
        rt.require(routine)  # A misspelt id must not pass for a routine that never ran.
    if parent and not page.total:
        rt.jobs.require(parent)
    views.print_listing(page, as_json, views.JOB_COLUMNS, views.job_row, "No jobs.")


@jobs.command(epilog=examples("jobs show ID"))
@click.argument("id")
@json_option
@click.pass_obj
def show(context: Context, id: str, as_json: bool) -> None:
    """Show one job, with its steps, error and children."""
    job = mask(context.rt.jobs.require(id))
    if as_json:
        print_json(job)
        return
    print_fields(
        {
            "Id": job.id,
            "Routine": job.routine,
            "Agent": job.agent,
            "Parent": job.parent,
            "State": job.state,
            "Reason": job.reason,
            "Error": job.error and job.error.splitlines(),
            "Trigger": job.trigger,
            "Slot": views.full(job.slot),
            "Due": views.full(job.due_at),
            "Sent": views.full(job.sent_at),
            "Started": views.full(job.started_at),
            "Ended": views.full(job.ended_at),
            "Took": views.took(job),
            "Attempts": job.attempts,
            "Queue": job.queue,
            "Worker": job.worker,
            "Children": views.tally(job.children),
        }
    )
    if job.steps:
        say()
        rows = ((s.name, s.state, s.items, f"{s.seconds:.2f}s", views.brief(s.error)) for s in job.steps)
        print_table(("Step", "State", "Items", "Took", "Error"), rows)
    if job.children:
        children = context.rt.jobs.list(parent=job.id, limit=MOST_FILTERED).items
        children.sort(key=lambda child: child.state == "succeeded")
        say()
        print_table(views.JOB_COLUMNS, map(views.job_row, mask(children[:_CHILDREN])))
        if len(children) > _CHILDREN:
            say(f"For the rest: routines jobs list --parent {job.id}")


@jobs.command(epilog=examples("jobs retry ID --wait"))
@click.argument("id")
@wait_option
@json_option
@click.pass_obj
def retry(context: Context, id: str, wait: bool, as_json: bool) -> None:
    """Run the slot of a job that did not succeed again.

    A per-agent system job runs only for the agents that did not succeed.
    """
    follow(context.rt, context.rt.jobs.retry(id), wait=wait, as_json=as_json)


@jobs.command(epilog=examples("jobs cancel ID"))
@click.argument("id")
@json_option
@click.pass_obj
def cancel(context: Context, id: str, as_json: bool) -> None:
    """Cancel a job and its unfinished children.

    A step that has started runs to its end.
    """
    cancelled = context.rt.jobs.cancel(id)
    report(as_json, {"cancelled": cancelled}, f"Cancelled {counted(len(cancelled), 'job')}.")
