"""`routines sources`."""

import click

from routines.cli import views
from routines.cli.context import Context
from routines.cli.group import LazyGroup
from routines.cli.options import reporting
from routines.cli.output import examples, print_fields, print_json, report
from routines.model.masking import mask
from routines.model.words import tally


@click.group(cls=LazyGroup, epilog=examples("sources list", "sources sync reports"))
def sources() -> None:
    """Inspect and sync sources, which follow your database."""


@sources.command("list", epilog=examples("sources list"))
@reporting
def list_sources(context: Context, as_json: bool) -> None:
    """List sources, and how their latest syncs went."""
    views.print_listing(
        context.rt.sources.list(),
        as_json,
        ("Name", "Of", "Status", "Owns", "Bad rows", "Synced"),
        lambda s: [s.name, s.of, s.status, f"{s.owned:,}", f"{s.bad_rows:,}", views.relative(s.synced_at)],
        "No sources. `@rt.source` declares one.",
    )


@sources.command(epilog=examples("sources show reports"))
@click.argument("name")
@reporting
def show(context: Context, name: str, as_json: bool) -> None:
    """Show one source, with its bad rows."""
    source = mask(context.rt.sources.get(name))
    if as_json:
        print_json(source)
        return
    problems = [f"{id}: {problem}" for id, problem in source.problems.items()]
    rest = source.bad_rows - len(problems)
    print_fields(
        {
            "Name": source.name,
            "Status": source.status,
            "Not followed": source.idle,
            "Error": source.error,
            "Owns": f"{source.owned:,} {source.of}",
            "Edit in": source.edit_at,
            "Synced": source.synced_at and f"{views.full(source.synced_at)}, in {source.seconds:g} s",
            "Changes": tally(source.changes),
            "Bad rows": problems + [f"and {rest:,} more"] * (rest > 0),
            "Jobs": f"routines jobs list --routine {source.routine}",
        }
    )


@sources.command(epilog=examples("sources sync", "sources sync tenants reports"))
@click.argument("names", nargs=-1)
@reporting
def sync(context: Context, names: tuple[str, ...], as_json: bool) -> None:
    """Ask for a sync of these sources, or of all.

    A beat starts it. `flows reconcile-schedules --apply` syncs in this process instead.
    """
    asked = context.rt.sources.request(names)
    report(as_json, {"asked": asked}, f"Asked for a sync of {', '.join(asked) or 'no source'}.")
