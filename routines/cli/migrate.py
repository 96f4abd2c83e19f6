"""`routines flows migrate-routines`."""

from collections import Counter
from typing import Any

import click

from routines.cli.context import Context
from routines.cli.options import reporting
from routines.cli.output import examples, print_json, print_table, report, say
from routines.importers.found import Migration
from routines.model.masking import mask


@click.command(
    "migrate-routines",
    epilog=examples(
        "-A shop flows migrate-routines",
        "-A shop flows migrate-routines --apply",
        "-A shop flows migrate-routines --data-machine flows.json --step fetch --apply",
    ),
)
@click.option("--apply", is_flag=True, help="Carry out the plan. Without it, nothing is written.")
@click.option("--force", is_flag=True, help="Apply even though RedBeat holds its lock.")
@click.option("--redbeat-url", metavar="URL", help="RedBeat's Redis, if the app's settings do not name it.")
@click.option("--redbeat-prefix", metavar="PREFIX", help="RedBeat's key prefix, if several are in use.")
@click.option("--schedule-file", metavar="FILE", help="Stock beat's file, if it was started with -s.")
@click.option("--data-machine", metavar="FILE", help="Data Machine's flows, as JSON.")
@click.option("--step", "steps", metavar="NAME", multiple=True, help="A step for its flows that have none.")
@click.option("--restore-legacy", is_flag=True, help="Only put cancelled legacy messages back, to go back.")
@reporting
def migrate_routines(context: Context, /, as_json: bool, restore_legacy: bool, **options: Any) -> None:
    """Move in from RedBeat, django-celery-beat, stock beat or Data Machine.

    It prints the plan, and leaves their data as it is. It also cancels the pending messages of the tasks
    named by rt.legacy(). It exits with 1 if something is left behind or RedBeat still runs.
    """
    if restore_legacy:
        if any(options.values()):
            raise click.UsageError("--restore-legacy goes with no other option but --json")
        count = context.rt.restore_legacy()
        report(as_json, {"restored": count}, f"Messages put back: {count}.")
        return
    migration = mask(context.rt.migrate(**options))
    print_json(migration) if as_json else _print(migration)
    if migration.left or (migration.running and not migration.applied):
        raise SystemExit(1)


def _print(migration: Migration) -> None:
    say(f"Sources: {', '.join(migration.sources) or 'none found'}")
    rows = [
        (
            m.source,
            m.name,
            m.outcome,
            m.routine,
            m.next_run and f"{m.next_run:%Y-%m-%d %H:%M:%S} UTC",
            m.reason,
        )
        for m in migration.moves
    ]
    print_table(("Source", "Name", "Outcome", "Id", "Next run", "Reason"), rows, empty="Nothing to move.")
    if rows:
        counts = Counter(move.outcome for move in migration.moves)
        say(", ".join(f"{count} {outcome}" for outcome, count in counts.items()) + ".")
    for source in migration.running:
        say(f"{source} still holds its lock. While it runs, its entries would run twice.")
    if rows and not migration.applied:
        say("This was a dry run. Add --apply to carry it out.")
