"""`routines enqueue`, and the options that it shares with `flows run`."""

from typing import Any

import click

from routines.cli.context import Context
from routines.cli.inputs import parse_json
from routines.cli.options import complete_agent, read_time, reporting, stacked, wait_option
from routines.cli.output import examples
from routines.cli.running import follow

# As `read_timing` takes them.
timing_options = stacked(
    click.option("--agent", metavar="ID", shell_complete=complete_agent, help="Whose job it is."),
    click.option("--at", metavar="TIME", help="When it runs: local time, unless it has an offset."),
    click.option("--delay", metavar="DURATION", help="How long it waits, such as 3d."),
    click.option("--replace", is_flag=True, help="Move the job with this --key, unless it has started."),
)


def read_timing(agent: str | None, at: str | None, delay: str | None, replace: bool) -> dict[str, Any]:
    return {
        "agent": agent,
        "at": None if at is None else read_time("at", at),
        "delay": delay,
        "replace": replace,
    }


@click.command(
    epilog=examples(
        "enqueue shop.report --wait", "enqueue shop.remind --args '[42]' --agent ada --delay 3d --key user-42"
    )
)
@click.argument("task")
@click.option("--args", default="[]", metavar="JSON", help="An array.")
@click.option("--kwargs", default="{}", metavar="JSON", help="An object.")
@timing_options
@click.option("--key", metavar="TEXT", help="A later call with the same key makes no second job.")
@click.option("--limit", "limits", multiple=True, metavar="NAME", help="A limit that it runs under.")
@click.option("--queue", metavar="NAME", help="The default is the router's choice.")
@wait_option
@reporting
def enqueue(
    context: Context, /, task: str, args: str, kwargs: str, wait: bool, as_json: bool, **given: Any
) -> None:
    """Run an allowed Celery task once, now or later."""
    given |= read_timing(given["agent"], given["at"], given["delay"], given["replace"])
    id = context.rt.enqueue(task, args=parse_json("args", args), kwargs=parse_json("kwargs", kwargs), **given)
    follow(context.rt, id, wait=wait, as_json=as_json)
