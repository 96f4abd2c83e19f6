"""`routines export` and `routines import`."""

from collections import Counter

import click

from routines.backup.export import SECTIONS
from routines.cli.context import Context
from routines.cli.options import reporting
from routines.cli.output import examples, print_json, print_table, say
from routines.model.words import tally


@click.command("export", epilog=examples("-A shop export backup.json"))
@click.argument("file")
@reporting
def export(context: Context, file: str, as_json: bool) -> None:
    """Back up flows, agents, registered routines, pauses, timers and memory.

    FILE holds any secrets that they do, so only its owner can read it.
    """
    document = context.rt.export(file)
    counts = {name: len(document[name]) for name in SECTIONS if name in document}
    if as_json:
        print_json({"file": file, **counts, "damaged": document["damaged"]})
    else:
        say(f"Wrote {file}: {', '.join(f'{name} {count:,}' for name, count in counts.items())}.")
        for id in document["damaged"]:
            say(f"Left out {id}, which is damaged in the store.")
    if document["damaged"]:
        raise SystemExit(1)


@click.command(
    "import", epilog=examples("-A shop import backup.json --dry-run", "-A shop import backup.json")
)
@click.argument("file")
@click.option("--dry-run", is_flag=True, help="Print the changes, and write nothing.")
@click.option("--skip-missed", is_flag=True, help="Run no slot that has passed since the export.")
@reporting
def import_(context: Context, file: str, dry_run: bool, skip_missed: bool, as_json: bool) -> None:
    """Restore a backup. It deletes nothing, and stores nothing if any of FILE is bad."""
    changes = context.rt.import_(file, dry_run=dry_run, skip_missed=skip_missed)
    if as_json:
        print_json(changes)
        return
    rows = [(change.kind, change.id, change.outcome) for change in changes if change.outcome != "unchanged"]
    print_table(("Kind", "Id", "Outcome"), rows, empty="Nothing changes.")
    counts = Counter(change.outcome for change in changes)
    if counts:
        say(tally(counts) + ".")
    if dry_run:
        say("This was a dry run, so nothing was stored.")
