"""`routines backlogs`."""

import click

from routines.cli import views
from routines.cli.context import Context
from routines.cli.group import LazyGroup
from routines.cli.inputs import FORMATS, parse_json, read_items
from routines.cli.options import complete_backlog, paging, reporting
from routines.cli.output import examples, progress, report
from routines.model.masking import mask_data
from routines.model.records import BacklogStatus
from routines.model.states import State
from routines.model.words import counted

_backlog_argument = click.argument("name", shell_complete=complete_backlog)


@click.group(cls=LazyGroup, epilog=examples("backlogs push warm /a /b", "backlogs dead warm"))
def backlogs() -> None:
    """Fill and inspect backlogs: durable lists of items."""


@backlogs.command("list", epilog=examples("backlogs list"))
@reporting
def list_backlogs(context: Context, as_json: bool) -> None:
    """List backlogs, with their sizes and passes."""
    views.print_listing(
        context.rt.backlogs.list(),
        as_json,
        ("Name", "Waiting", "Leased", "Dead", "Last moved", "Pass"),
        lambda b: [
            b.name,
            f"{b.waiting:,}",
            f"{b.leased:,}",
            f"{b.dead:,}",
            views.relative(b.moved_at),
            _pass(b),
        ],
        "No backlogs. `@rt.backlog` declares one.",
    )


@backlogs.command(
    epilog=examples(
        "backlogs push warm /a /b",
        "backlogs push warm --file pages.txt",
        "backlogs push orders --format json '{\"id\": 7}'",
    )
)
@_backlog_argument
@click.argument("items", nargs=-1)
@click.option(
    "--file", type=click.Path(readable=False), help="A .txt, .jsonl or .json file, or - for standard input."
)
@click.option(
    "--format",
    type=click.Choice(FORMATS, case_sensitive=False),
    help="A string a line, a JSON value a line, or a JSON array. The default follows the file's name.",
)
@click.option(
    "--dedupe/--no-dedupe", default=None, help="Drop items that already wait. The default is the backlog's."
)
@reporting
def push(
    context: Context,
    name: str,
    items: tuple[str, ...],
    file: str | None,
    format: str | None,
    dedupe: bool | None,
    as_json: bool,
) -> None:
    """Add items. If one is bad, none is added.

    ITEMS are strings, or with --format json, one JSON value each.
    """
    if bool(items) == (file is not None):
        raise click.UsageError("give either items or --file")
    if file is not None:
        values = read_items(file, format)
    else:
        values = [item if format in (None, "text") else parse_json("items", item) for item in items]
    with progress("Pushing"):
        added = context.rt.backlogs.push(name, values, dedupe=dedupe)
    repeats = f", and left out {len(values) - added:,} already waiting" if added < len(values) else ""
    report(as_json, {"added": added, "given": len(values)}, f"Added {counted(added, 'item')}{repeats}.")


@backlogs.command(epilog=examples("backlogs dead warm"))
@_backlog_argument
@paging(100)
@reporting
def dead(context: Context, name: str, limit: int, offset: int, as_json: bool) -> None:
    """List the items that used up their attempts."""
    views.print_listing(
        context.rt.backlogs.dead(name, limit=limit, offset=offset),
        as_json,
        ("Id", "Died", "Attempts", "Item", "Error"),
        lambda d: [
            d.id,
            views.local(d.died_at),
            d.attempts,
            views.brief(views.data(d.item, mask_data)),
            views.brief(d.error),
        ],
        "No dead items.",
    )


@backlogs.command(epilog=examples("backlogs retry warm", "backlogs retry warm ID"))
@_backlog_argument
@click.argument("ids", nargs=-1)
@reporting
def retry(context: Context, name: str, ids: tuple[str, ...], as_json: bool) -> None:
    """Give dead items, or all of them, fresh attempts."""
    with progress("Retrying"):
        count = context.rt.backlogs.retry(name, ids or None)
    _report_dead(as_json, "retried", count, ids)


@backlogs.command(epilog=examples("backlogs discard warm ID", "backlogs discard warm --all"))
@_backlog_argument
@click.argument("ids", nargs=-1)
@click.option("--all", "everything", is_flag=True, help="Every dead item.")
@reporting
def discard(context: Context, name: str, ids: tuple[str, ...], everything: bool, as_json: bool) -> None:
    """Delete dead items."""
    if bool(ids) == everything:
        raise click.UsageError("give either the items' ids or --all")
    with progress("Discarding"):
        count = context.rt.backlogs.discard(name, ids or None)
    _report_dead(as_json, "discarded", count, ids)


@backlogs.command(epilog=examples("backlogs delete warm --yes"))
@_backlog_argument
@click.option("--yes", is_flag=True, help="Do not ask first.")
@reporting
def delete(context: Context, name: str, yes: bool, as_json: bool) -> None:
    """Delete all of a backlog's items, waiting and dead."""
    backlog = context.rt.backlogs.get(name)
    items = counted(size := backlog.waiting + backlog.leased + backlog.dead, "item")
    if size and not yes:
        click.confirm(f"Delete the backlog {backlog.name!r} and its {items}?", abort=True, err=True)
    report(as_json, {"changed": context.rt.backlogs.delete(name)}, f"Deleted {backlog.name} and its {items}.")


def _pass(backlog: BacklogStatus) -> str | None:
    job = backlog.current_pass
    if job is None:
        return None
    if job.state == State.RUNNING:
        return f"running on {job.worker} since {views.local(job.started_at)}"
    return f"due {views.relative(job.due_at)}" if job.due_at else job.state


def _report_dead(as_json: bool, verb: str, count: int, ids: tuple[str, ...]) -> None:
    unknown = max(len(set(ids)) - count, 0)
    missing = f" {counted(unknown, 'id')} named no dead item." * bool(unknown)
    report(as_json, {verb: count}, f"{verb.capitalize()} {counted(count, 'item')}.{missing}")
    if unknown:
        raise click.exceptions.Exit(1)
