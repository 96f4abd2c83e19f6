"""`routines queues` and `limits`."""

import click

from routines.cli.context import Context
from routines.cli.options import reporting
from routines.cli.output import examples
from routines.cli.views import print_listing


@click.command(epilog=examples("queues", "queues --json"))
@reporting
def queues(context: Context, as_json: bool) -> None:
    """Show each queue's demand: the jobs that wait for workers."""
    print_listing(
        context.rt.queues(),
        as_json,
        ("Queue", "Demand", "Queued", "Unsent", "Waiting", "Limited", "Running", "Workers"),
        lambda q: (q.name, q.demand, q.queued, q.unsent, q.waiting, q.limited, q.running, q.workers),
        "None.",
    )


@click.command(epilog=examples("limits", "limits --json"))
@reporting
def limits(context: Context, as_json: bool) -> None:
    """Show each limit, its use and the jobs that wait for it."""
    print_listing(
        context.rt.limits(),
        as_json,
        ("Limit", "Allows", "Running", "Held", "Starts", "Waiting"),
        lambda use: (use.name, use.allows, use.running, use.held, use.starts, use.waiting),
        "No limit is declared.",
    )
