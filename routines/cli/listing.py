"""`routines list`, `show` and `audit`."""

from typing import Any

import click

from routines.api.searching import KINDS, ORDERS, STATUSES
from routines.cli import views
from routines.cli.context import Context
from routines.cli.options import complete_agent, paging, reporting, routine_argument
from routines.cli.output import examples, print_json
from routines.model.masking import mask
from routines.model.names import FLOW
from routines.model.states import Kind

_UPCOMING = 3
_SKIPS = 5


@click.command("list", epilog=examples("list", "list --status degraded", "list news --agent ada --json"))
@click.argument("search", default="")
@click.option("--kind", type=click.Choice(KINDS, case_sensitive=False))
@click.option("--status", type=click.Choice(STATUSES, case_sensitive=False))
@click.option("--order", type=click.Choice(ORDERS, case_sensitive=False), help="By id, pages stay the same.")
@click.option("--agent", metavar="ID", shell_complete=complete_agent, help="Only this agent's routines.")
@paging(100)
@reporting
def list_routines(context: Context, /, as_json: bool, **query: Any) -> None:
    """List routines, soonest first.

    SEARCH is part of an id, a label or a task.
    """
    is_filtered = any(query[name] for name in ("search", "kind", "status", "agent"))
    views.print_listing(
        context.rt.list(**query),
        as_json,
        ("Id", *views.ROUTINE_COLUMNS),
        lambda routine: [routine.id, *views.routine_cells(routine)],
        "No routine matches."
        if is_filtered
        else "No routines yet. A beat stores those in code as it starts.",
    )


@click.command(epilog=examples("show flow-news", "show system-digest --json"))
@routine_argument
@reporting
def show(context: Context, id: str, as_json: bool) -> None:
    """Show one routine, with its next and last runs."""
    rt = context.rt
    routine = mask(rt.require(id))
    flow = mask(rt.flows.get(routine.id.removeprefix(FLOW))) if routine.kind == Kind.FLOW else None
    steps, skips = flow.steps if flow else [], mask(rt.skips(id)[:_SKIPS])
    # Just after a pause is lifted, the timer may still point at a slot that will be skipped.
    upcoming = [
        slot for slot in rt.upcoming(id, _UPCOMING) if not routine.next_run or slot > routine.next_run
    ]
    upcoming = [routine.next_run, *upcoming][:_UPCOMING] if routine.next_run else upcoming
    if as_json:
        print_json({**vars(routine), "steps": steps, "upcoming": upcoming, "skips": skips})
        return
    skipped = [
        f"{views.local(skip.last)}  {skip.count:,} {skip.reason}"
        + (f" ({skip.detail})" if skip.detail else "")
        for skip in skips
    ]
    views.print_routine(
        routine, upcoming, {"Steps": [views.data(step) for step in steps], "Skipped": skipped}
    )


@click.command(epilog=examples("audit", "audit --limit 1000 --json"))
@click.option("--limit", type=click.IntRange(1, 1000), default=50, show_default=True, help="Rows to show.")
@reporting
def audit(context: Context, limit: int, as_json: bool) -> None:
    """Show who changed what, newest first."""
    views.print_listing(
        context.rt.audit()[:limit],
        as_json,
        ("Time", "By", "Action", "Target", "Detail"),
        lambda c: [views.local(c.at), c.by, c.action, c.target, (c.detail or "").replace("\n", "; ")],
        "No changes yet.",
    )
