"""`routines queues`, `limits` and `set-limit`."""

import click

from routines.cli.context import Context
from routines.cli.options import reporting
from routines.cli.output import examples, report
from routines.cli.views import local, print_listing
from routines.diagnostics.demand import LimitUse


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
        lambda use: (use.name, _allows(use), use.running, use.held, use.starts, use.waiting),
        "No limit is declared.",
    )


@click.command("set-limit", epilog=examples("set-limit vendor --rate 2/s", "set-limit vendor --reset"))
@click.argument("name")
@click.option("--running", type=int, help="The most jobs that run at once.")
@click.option("--rate", metavar="RATE", help="Such as 5/s or 100/15m.")
@click.option("--reset", is_flag=True, help="Go back to the code's numbers, and lift any hold.")
@reporting
def set_limit(
    context: Context, name: str, running: int | None, rate: str | None, reset: bool, as_json: bool
) -> None:
    """Change a limit with no deploy."""
    if reset == (running is not None or rate is not None):
        raise click.UsageError("Give --running, --rate or both, or else --reset.")
    changed = context.rt.set_limit(name, running=running, rate=rate)
    allows = next((_allows(use) for use in context.rt.limits() if use.name == name), "not declared")
    report(as_json, {"changed": changed}, f"Limit {name}: {allows}.")


def _allows(use: LimitUse) -> str:
    hold = f"; held until {local(use.held_until)}" if use.held_until else ""
    return use.allows + (" (set by hand)" if use.set_to else "") + hold
