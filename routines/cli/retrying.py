"""`routines jobs retry`, `retry-failed`, `rerun` and `cancel`."""

from collections.abc import Mapping
from functools import partial
from typing import Any

import click

from routines.api.job_ranges import TIMES
from routines.api.jobs import RETRIABLE
from routines.api.retrying import left_out_text
from routines.cli.context import Context
from routines.cli.options import (
    complete_agent,
    complete_routine,
    parse_time,
    reporting,
    wait_option,
)
from routines.cli.output import examples, progress, report, say
from routines.cli.running import follow
from routines.model.words import counted

_dry_run_option = click.option("--dry-run", is_flag=True, help="Count what would run, and run nothing.")
by_option = click.option(
    "--by", type=click.Choice(TIMES), default="slot", help="With `end`, those times are when jobs ended."
)


def _whole_id(context: Context, text: str) -> str:
    """Take an id as pages and logs show it. A pack's id must not act on its whole fan-out."""
    id = context.rt.jobs.find(text).id
    return id if id[:8] in text.lower() else text


@click.command(epilog=examples("jobs retry ID --wait", "jobs retry ID --dry-run"))
@click.argument("id")
@_dry_run_option
@wait_option
@reporting
def retry(context: Context, id: str, dry_run: bool, wait: bool, as_json: bool) -> None:
    """Do what a job left undone.

    A flow resumes at the step that failed. A fan-out runs only for the agents that did not succeed.
    """
    id = _whole_id(context, id)
    plan = context.rt.jobs.plan_retry(id)
    if dry_run:
        refusal = plan.refusal and f"Nothing would run: {plan.refusal}."
        report(as_json, plan, refusal or _runs("Would retry", plan.count, plan.left_out))
        return
    again = context.rt.jobs.retry(id)
    if not as_json and plan.count and (plan.count > 1 or plan.left_out):
        say(_runs("Retrying", plan.count, plan.left_out))
    follow(context.rt, again, wait=wait, as_json=as_json)


@click.command(
    "retry-failed",
    epilog=examples('jobs retry-failed --since "6h ago"', "jobs retry-failed --routine flow-news --yes"),
)
@click.option("--routine", metavar="ID", shell_complete=complete_routine)
@click.option("--agent", metavar="ID", shell_complete=complete_agent)
@click.option(
    "--state",
    type=click.Choice([state.value for state in RETRIABLE], case_sensitive=False),
    metavar="STATE",
    help="The default is failed, partial and lost.",
)
@click.option("--since", metavar="TIME", callback=parse_time, help="As in `jobs list`.")
@click.option("--until", metavar="TIME", callback=parse_time, help="As in `jobs list`.")
@by_option
@_dry_run_option
@click.option("--yes", is_flag=True, help="Do not ask first.")
@reporting
def retry_failed(context: Context, /, dry_run: bool, yes: bool, as_json: bool, **filters: Any) -> None:
    """Count the failures that match, and retry them."""
    retry_many = partial(context.rt.jobs.retry_many, **filters)
    with progress("Counting"):
        shown = retry_many(dry_run=True)
    if (routine := filters["routine"]) and not shown.count:
        context.rt.require(routine)  # A misspelt id must not pass for a routine that never failed.
    if dry_run or not shown.count:
        report(as_json, shown, _runs("Would retry" if dry_run else "Retried", shown.count, shown.left_out))
        return
    if not yes:
        click.confirm(f"{_runs('This retries', shown.count, shown.left_out)} Go on?", abort=True, err=True)
    with progress("Retrying"):
        done = retry_many(ended_by=shown.ended_by)
    report(as_json, done, _runs("Retried", done.count, done.left_out))


@click.command(epilog=examples("jobs rerun ID --wait"))
@click.argument("id")
@wait_option
@reporting
def rerun(context: Context, id: str, wait: bool, as_json: bool) -> None:
    """Run a job's slot again from the start, even what succeeded."""
    follow(context.rt, context.rt.jobs.rerun(_whole_id(context, id)), wait=wait, as_json=as_json)


@click.command(epilog=examples("jobs cancel ID", "jobs cancel ID --terminate"))
@click.argument("id")
@click.option("--terminate", is_flag=True, help="Have its prefork worker kill its process.")
@reporting
def cancel(context: Context, id: str, terminate: bool, as_json: bool) -> None:
    """Cancel a job and its unfinished children.

    A step that has started runs to its end, unless it is async or is terminated.
    """
    id = _whole_id(context, id)
    cancelled = context.rt.jobs.cancel(id, terminate=terminate)
    rest = " It is still stopping." if context.rt.jobs.require(id).stopping else ""
    report(as_json, {"cancelled": cancelled}, f"Cancelled {counted(len(cancelled), 'job')}.{rest}")


def _runs(verb: str, count: int, left_out: Mapping[str, int]) -> str:
    return f"{verb} {counted(count, 'run')}." + (f" Left out: {left_out_text(left_out)}." if left_out else "")
