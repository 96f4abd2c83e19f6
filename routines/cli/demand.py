"""`routines queues` and `limits`."""

import click

from routines.cli.context import Context
from routines.cli.output import examples, json_option, print_json, print_table


@click.command(epilog=examples("queues", "queues --json"))
@json_option
@click.pass_obj
def queues(context: Context, as_json: bool) -> None:
    """Show each queue's demand: the jobs that wait for workers."""
    found = context.rt.queues()
    if as_json:
        print_json(found)
        return
    print_table(
        ("Queue", "Demand", "Queued", "Unsent", "Waiting", "Limited", "Running", "Workers"),
        ((q.name, q.demand, q.queued, q.unsent, q.waiting, q.limited, q.running, q.workers) for q in found),
    )


@click.command(epilog=examples("limits", "limits --json"))
@json_option
@click.pass_obj
def limits(context: Context, as_json: bool) -> None:
    """Show each limit, its use and the jobs that wait for it."""
    found = context.rt.limits()
    if as_json:
        print_json(found)
        return
    print_table(
        ("Limit", "Allows", "Running", "Held", "Starts", "Waiting"),
        ((use.name, use.allows, use.running, use.held, use.starts, use.waiting) for use in found),
        empty="No limit is declared.",
    )
