"""`routines run` and `backfill`."""

import math
from datetime import datetime
from typing import Any

import click

from routines.api import Routines
from routines.cli.context import Context
from routines.cli.inputs import parse_json, read_items
from routines.cli.options import complete_agent, read_time, reporting, routine_argument, stacked, wait_option
from routines.cli.output import examples, print_json, progress, report, say
from routines.cli.views import local
from routines.errors import InvalidInput
from routines.model.masking import mask
from routines.model.states import State
from routines.model.words import counted

# As `read_request` takes them.
request_options = stacked(
    click.option("--items", metavar="JSON", help="An array of items for a flow's first step."),
    click.option(
        "--items-file",
        metavar="FILE",
        help="Those items, from a .txt, .jsonl or .json file, or as lines from -.",
    ),
    click.option("--key", metavar="TEXT", help="A later run with the same key makes no second job."),
)


def read_request(items: str | None, items_file: str | None, key: str | None) -> dict[str, Any]:
    if items_file is not None and items is not None:
        raise click.UsageError("give either --items or --items-file")
    if items_file is not None:
        return {"items": read_items(items_file, None), "key": key}
    return {"items": None if items is None else parse_json("items", items), "key": key}


@click.command(epilog=examples("run flow-news --wait", "run system-digest --agent ada"))
@routine_argument
@click.option(
    "--agent", metavar="ID", shell_complete=complete_agent, help="Run a per-agent schedule for this agent."
)
@request_options
@wait_option
@reporting
def run(
    context: Context, /, id: str, agent: str | None, wait: bool, as_json: bool, **request: str | None
) -> None:
    """Start a job now, leaving the timer alone."""
    follow(context.rt, context.rt.run(id, agent=agent, **read_request(**request)), wait=wait, as_json=as_json)


@click.command(
    epilog=examples(
        'backfill flow-news --from "2d ago" --dry-run',
        "backfill flow-news --from 2027-03-01 --to 2027-03-03T12:00Z",
    )
)
@routine_argument
@click.option("--from", "start", required=True, metavar="TIME", help="Local time, unless it has an offset.")
@click.option("--to", "end", metavar="TIME", help="The default is now.")
@click.option("--agent", metavar="ID", shell_complete=complete_agent, help="Run them for this agent alone.")
@click.option("--dry-run", is_flag=True, help="List the slots, and run none.")
@click.option(
    "--force", is_flag=True, help="Include slots that are waived, owed to no agent, or too old to tell."
)
@reporting
def backfill(
    context: Context,
    id: str,
    start: str,
    end: str | None,
    agent: str | None,
    dry_run: bool,
    force: bool,
    as_json: bool,
) -> None:
    """Run the past slots that have not run, oldest first."""
    times = read_time("from", start), None if end is None else _end_of_second(read_time("to", end))
    if times[1] and times[1] < times[0]:
        raise InvalidInput("to: lies before --from")
    with progress("Backfilling"):
        result = context.rt.backfill(id, *times, agent=agent, dry_run=dry_run, force=force)
    if as_json:
        print_json(result)
        return
    for slot in result.slots if dry_run else ():
        say(local(slot))
    count = counted(len(result.slots), "slot")
    say(f"{'Would run' if dry_run else 'Made jobs for'} {count}; {len(result.already_ran):,} already ran.")
    if result.held:
        say(
            f"Left out {counted(len(result.held), 'slot')} whose missing agents are paused or retired, "
            "or whose job is still stopping. --agent runs a paused or retired one all the same."
        )
    if result.waived:
        say(f"Left out {counted(len(result.waived), 'waived slot')}; see --force.")
    if result.not_owed and agent:
        say(f"Left out {counted(len(result.not_owed), 'slot')} that {agent!r} is not owed.")
    elif result.not_owed:
        say(
            f"Left out {counted(len(result.not_owed), 'slot')} that no agent is owed, as from before the "
            "schedule had this timing or while it was disabled. --force runs those for every agent."
        )
    if result.forgotten:
        say(
            f"Left out {counted(len(result.forgotten), 'slot')} too old for the records to tell; see --force."
        )


def _end_of_second(time: datetime) -> datetime:
    """Slots are shown to the second, so an end that is typed back includes the slot that it was read from."""
    return time if time.microsecond else time.replace(microsecond=999_000)


def follow(rt: Routines, job_id: str, *, wait: bool, as_json: bool) -> None:
    """Report a job that has just been made."""
    if wait and not rt.store.roster.live(rt.store.roster.workers()):
        click.echo("No worker is running. The job waits for one; Ctrl-C stops only this command.", err=True)
    with progress("Waiting for the job"):
        job = mask(rt.jobs.wait(job_id, timeout=math.inf) if wait else rt.jobs.require(job_id))
    cause = job.error or job.reason
    report(as_json, job, f"Job {job.id}: {job.state}" + (f" ({cause})" if cause else ""))
    if job.ended_at and job.state != State.SUCCEEDED:
        raise click.exceptions.Exit(1)
