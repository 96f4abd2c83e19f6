"""`routines why` and `health`."""

import click

from routines.cli.context import Context
from routines.cli.options import complete_agent, read_time, reporting, routine_argument
from routines.cli.output import examples, print_fields, print_json, print_table, say
from routines.cli.views import full
from routines.model.masking import mask


@click.command(
    epilog=examples("why flow-news", 'why flow-news --at "2027-03-01 09:00"', 'why beat-report --at "3h ago"')
)
@routine_argument
@click.option("--at", metavar="TIME", help="The last slot up to this time: local, unless it has an offset.")
@click.option("--agent", metavar="ID", shell_complete=complete_agent, help="Explain it for this agent alone.")
@reporting
def why(context: Context, id: str, at: str | None, agent: str | None, as_json: bool) -> None:
    """Explain what became of a routine's latest slot."""
    found = mask(context.rt.why(id, None if at is None else read_time("at", at), agent=agent))
    if as_json:
        print_json(found)
        return
    print_fields({"Routine": found.routine, "Slot": full(found.slot), "Verdict": found.verdict})
    say()
    say(found.summary)
    for detail in found.details:
        say(f"  {detail}")
    say()
    say(f"What to do: {found.advice}")


@click.command(epilog=examples("health", "health --json", "health --beat"))
@click.option(
    "--beat",
    is_flag=True,
    help="Check only that a beat on this host ticks. For a probe, see python -m routines.probe.",
)
@reporting
def health(context: Context, beat: bool, as_json: bool) -> None:
    """Check beats, workers, timers, queues and Redis.

    It exits 1 on a failure, and 0 otherwise, with or without advice.
    """
    found = mask(context.rt.beat_health() if beat else context.rt.health())
    if as_json:
        print_json(found)
    else:
        print_table(("Check", "Level", "Finding"), ((c.name, c.level, c.message) for c in found.checks))
        say()
        say("Healthy." if found.ok else "Not healthy.")
        steps: dict[str, list[str]] = {}
        for check in sorted(found.checks, key=lambda check: check.level != "failure"):
            if check.advice:
                steps.setdefault(check.advice, []).append(check.name)
        for advice, names in steps.items():
            say(f"  {', '.join(names)}: {advice}")
    if not found.ok:
        raise click.exceptions.Exit(1)
