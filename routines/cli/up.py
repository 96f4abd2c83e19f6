"""`routines up`."""

import contextlib

import click
from click.core import ParameterSource

from routines.cli.context import Context
from routines.cli.output import examples, plain
from routines.dev.run_printer import RunPrinter
from routines.dev.stack import Stack, web_is_installed
from routines.errors import InvalidInput

DEMO_APP = "routines_workers.demo.app:app"
DEMO_INTRODUCTION = """\
The flow `news` fetches a local feed every 4 s, saves the new stories and posts them to a webhook.
The system schedule `digest` runs every 6 s for each active agent. Both write to .routines/demo/.
The mailbox of the agent dee is full for the first 15 s, so its first digests fail. After that, open
system-digest on the dashboard and press "Serve those left out".
In another terminal, in this folder, try `routines missing`, `routines list` or `routines pause flow-news`.
"""


@click.command(epilog=examples("up --demo", "-A shop up"))
@click.option("--demo", is_flag=True, help="Run a sample flow and per-agent schedule, and print each run.")
@click.option("--concurrency", type=click.IntRange(1, 1000), metavar="N", help="Worker processes.")
@click.option(
    "--loglevel",
    type=click.Choice(["DEBUG", "INFO", "WARNING", "ERROR"], case_sensitive=False),
    help="For beat and the worker. The default is INFO, or WARNING in the demo.",
)
@click.option("--no-web", is_flag=True, help="Leave the dashboard out.")
@click.option("--port", type=click.IntRange(1, 65535), metavar="N", help="The dashboard's port.")
@click.pass_obj
def up(
    context: Context,
    demo: bool,
    concurrency: int | None,
    loglevel: str | None,
    no_web: bool,
    port: int | None,
) -> None:
    """Run beat, a worker, the dashboard and, if no Redis URL is set, a private Redis."""
    if demo:
        if click.get_current_context().find_root().get_parameter_source("app") is ParameterSource.COMMANDLINE:
            raise InvalidInput("--demo: it runs an app of its own, so leave out -A")
        context.app_name = DEMO_APP
    stack = Stack(
        app_name=context.app_name,
        load_app=lambda: context.rt,
        say=_say,
        loglevel=loglevel or ("WARNING" if demo else "INFO"),
        concurrency=concurrency or (2 if demo else None),
        web=not no_web and web_is_installed(),
        web_port=port,
    )
    with stack.running() as supervisor:
        _say(f"Running {'the demo' if demo else context.app_name}. Ctrl-C stops it; a restart carries on.")
        if demo:
            _say(DEMO_INTRODUCTION)
        printer = RunPrinter(context.rt, lambda line: _say(plain(line)))
        supervisor.run_until(printer.poll if demo else lambda: False)


def _say(line: str) -> None:
    # A closed terminal or pipe must not get in the way of an orderly stop.
    with contextlib.suppress(OSError):
        click.echo(line)
