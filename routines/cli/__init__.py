"""The `routines` command. Each subcommand's module is imported only when it is needed."""

import click

from routines.cli.context import Context
from routines.cli.group import LazyGroup

COMMANDS = {
    "up": "routines.cli.up:up",
    "list": "routines.cli.listing:list_routines",
    "show": "routines.cli.listing:show",
    "why": "routines.cli.diagnosis:why",
    "missing": "routines.cli.missing:missing",
    "health": "routines.cli.diagnosis:health",
    "queues": "routines.cli.demand:queues",
    "limits": "routines.cli.demand:limits",
    "set-limit": "routines.cli.demand:set_limit",
    "pause": "routines.cli.pausing:pause",
    "resume": "routines.cli.pausing:resume",
    "run": "routines.cli.running:run",
    "enqueue": "routines.cli.enqueuing:enqueue",
    "backfill": "routines.cli.running:backfill",
    "waive": "routines.cli.missing:waive",
    "web": "routines.cli.web:web",
    "next": "routines.cli.next:next_slots",
    "flows": "routines.cli.flows:flows",
    "agents": "routines.cli.agents:agents",
    "jobs": "routines.cli.jobs:jobs",
    "backlogs": "routines.cli.backlogs:backlogs",
    "sources": "routines.cli.sources:sources",
    "export": "routines.cli.backup:export",
    "import": "routines.cli.backup:import_",
    "audit": "routines.cli.listing:audit",
}
FLOWS_COMMANDS = {"migrate-routines": "routines.cli.migrate:migrate_routines"}

_EPILOG = """\b
Examples:
  routines up --demo
  routines -A shop list
  routines -A shop why flow-news
  routines next "0 9 * * MON" --tz Asia/Tokyo

\b
Exit codes: 0 fine, 1 a problem was found, 2 bad usage or input.
Completion: eval "$(_ROUTINES_COMPLETE=bash_source routines)", or zsh_source.
"""


@click.group(
    "routines",
    cls=LazyGroup,
    lazy=COMMANDS,
    epilog=_EPILOG,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.option(
    "-A",
    "--app",
    envvar=["ROUTINES_APP", "CELERY_APP"],
    metavar="APP",
    help="Your Celery app, as for `celery -A`; or set ROUTINES_APP. The default is the ready-made app.",
)
@click.version_option(package_name="celery-routines")
@click.pass_context
def main(invocation: click.Context, app: str | None) -> None:
    """Run, inspect and steer scheduled Celery work."""
    if invocation.obj is None:
        invocation.obj = Context(app)
