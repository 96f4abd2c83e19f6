"""`routines missing` and `waive`."""

from datetime import datetime

import click

from routines.api import waiving
from routines.cli.context import Context
from routines.cli.options import (
    complete_agent,
    complete_routine,
    paging,
    parse_time,
    reporting,
    routine_argument,
)
from routines.cli.output import examples, print_json, print_table, report, say
from routines.cli.views import local
from routines.model.checks import check_id
from routines.model.masking import mask
from routines.model.words import counted


@click.command(epilog=examples('missing system-invoice --since "7d ago"', "missing --agent ada"))
@click.argument("id", required=False, shell_complete=complete_routine)
@click.option("--agent", metavar="ID", shell_complete=complete_agent, help="Only this agent's.")
@click.option("--since", metavar="TIME", callback=parse_time, help="Slots from this time on.")
@click.option("--until", metavar="TIME", callback=parse_time, help="Slots before this time.")
@paging(100)
@reporting
def missing(
    context: Context,
    id: str | None,
    agent: str | None,
    since: datetime | None,
    until: datetime | None,
    limit: int,
    offset: int,
    as_json: bool,
) -> None:
    """List who was owed a run and has not had it.

    It exits 1 if there is any, or if there was too much to look through.
    """
    page = mask(context.rt.missing(id, agent=agent, since=since, until=until, limit=limit, offset=offset))
    if as_json:
        print_json(page)
    else:
        rows = ((r.routine, r.agent, local(r.slot), r.reason, r.job.id if r.job else None) for r in page)
        print_table(("Routine", "Agent", "Slot", "Reason", "Job"), rows, empty="No run is missing.")
        if page.total > len(page):
            say(f"{len(page):,} of {page.total:,}. For more, use --offset or --limit.")
        if page.is_partial:
            say("The search stopped early. Name a routine, or a shorter range.")
        if page.known_since:
            say(f"Runs may also be missing from before {local(page.known_since)}, where the records end.")
    if page.total or page.is_partial:
        raise click.exceptions.Exit(1)


@click.command(epilog=examples('waive system-invoice --note "Invoiced by hand"'))
@routine_argument
@click.option("--slot", metavar="TIME", callback=parse_time, help="The default is all past their deadline.")
@click.option("--through", metavar="TIME", callback=parse_time, help="Waive no slot after this time.")
@click.option("--note", required=True, help="Why, for whoever wonders later.")
@reporting
def waive(
    context: Context, id: str, slot: datetime | None, through: datetime | None, note: str, as_json: bool
) -> None:
    """Accept that a slot stays unserved."""
    store, catalog = context.rt.store, context.rt.catalog
    plan = waiving.plan_waiver(store, catalog, check_id("id", id), slot, through)
    waiving.waive(store, catalog, plan, note)
    rest = f" Left out {counted(len(plan.running), 'slot')} still under way." if plan.running else ""
    report(as_json, {"slots": len(plan.slots), "runs": plan.runs}, f"Waived {plan.in_words}.{rest}")
