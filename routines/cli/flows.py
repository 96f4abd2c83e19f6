"""`routines flows`."""

from collections import Counter
from pathlib import Path
from typing import Any

import click

from routines.cli import FLOWS_COMMANDS, views
from routines.cli.context import Context
from routines.cli.enqueuing import read_timing, timing_options
from routines.cli.group import LazyGroup
from routines.cli.options import complete_agent, complete_flow, paging, reporting, wait_option
from routines.cli.output import examples, print_json, print_table, progress, report, say
from routines.cli.running import follow, read_request, request_options
from routines.definitions.flow_files import write_document
from routines.errors import InvalidInput
from routines.model.masking import mask
from routines.model.words import counted, tally

_flow_argument = click.argument("id", shell_complete=complete_flow)


@click.group(
    cls=LazyGroup, lazy=FLOWS_COMMANDS, epilog=examples("flows apply flows.toml", "flows run news --wait")
)
def flows() -> None:
    """Manage flows: stored steps with a schedule."""


@flows.command("list", epilog=examples("flows list", "flows list --agent ada --json"))
@click.option("--agent", metavar="ID", shell_complete=complete_agent, help="Only this agent's flows.")
@paging(100)
@reporting
def list_flows(context: Context, agent: str | None, limit: int, offset: int, as_json: bool) -> None:
    """List flows by id."""
    page = context.rt.flows.list(agent=agent, limit=limit, offset=offset)
    if agent and not page.total:
        context.rt.agents.require(agent)
    views.print_listing(
        page,
        as_json,
        ("Id", "Agent", *views.ROUTINE_COLUMNS, "Steps"),
        lambda flow: [
            flow.id,
            flow.spec.get("agent"),
            *views.routine_cells(flow.routine),
            " > ".join(str(step["use"]) for step in flow.steps),
        ],
        "That agent has no flows." if agent else "No flows. `routines flows apply FILE` adds some.",
    )


@flows.command(epilog=examples("flows show news"))
@_flow_argument
@reporting
def show(context: Context, id: str, as_json: bool) -> None:
    """Show one flow, with secrets masked."""
    flow = mask(context.rt.flows.require(id))
    if as_json:
        print_json(flow)
    elif flow.routine:
        steps = [views.data(step) for step in flow.steps]
        views.print_routine(
            flow.routine, filter(None, [flow.routine.next_run]), {"Id": flow.id, "Steps": steps}
        )
    else:
        say(f"{flow.id} has lost its routine; `routines flows reconcile-schedules --apply` restores it.")


@flows.command(epilog=examples("flows apply flows.toml --dry-run", "flows apply flows.json --prune"))
@click.argument("file", type=click.Path(readable=False))
@click.option("--dry-run", is_flag=True, help="Print the changes, and make none.")
@click.option("--prune", is_flag=True, help="Delete the flows that the file does not hold.")
@reporting
def apply(context: Context, file: str, dry_run: bool, prune: bool, as_json: bool) -> None:
    """Store the flows and agents of a TOML or JSON file.

    If one is bad, none is stored. A timer moves only if its recurrence has changed.
    """
    with progress("Applying"):
        changes = context.rt.flows.apply_file(file, dry_run=dry_run, prune=prune)
    if as_json:
        print_json(changes)
        return
    if rows := [(c.kind, c.id, c.outcome) for c in changes if c.outcome != "unchanged"]:
        print_table(("Kind", "Id", "Outcome"), rows)
    summary = tally(Counter(change.outcome for change in changes)) or "The file holds no flows or agents"
    say(f"{summary}.{' This was a dry run, so nothing was stored.' * dry_run}")


@flows.command(epilog=examples("flows export flows.toml", "flows export --json > flows.json"))
@click.argument("file", required=False, type=click.Path(readable=False, path_type=Path))
@reporting
def export(context: Context, file: Path | None, as_json: bool) -> None:
    """Write every flow and agent, secrets included.

    FILE ends in .toml or .json. Without it, TOML is printed.
    """
    file = None if file == Path("-") else file
    format = file.suffix.lower()[1:] if file else "json" if as_json else "toml"
    if format not in (("json",) if as_json else ("toml", "json")):
        raise InvalidInput(f"file: the name of {file} must end in {'.json' if as_json else '.toml or .json'}")
    with progress("Exporting"):
        document = context.rt.flows.export()
        content = write_document(document, format).encode()
    if file is None:
        click.echo(content, nl=False)
        return
    try:
        file.touch(mode=0o600)
        with click.open_file(file, "wb", atomic=True) as output:
            output.write(content)
    except OSError as error:
        raise InvalidInput(f"file: cannot write {file}: {error.strerror}") from None
    counts = {name: len(items) for name, items in document.items()}
    line = f"Wrote {counted(counts['flows'], 'flow')} and {counted(counts['agents'], 'agent')} to {file}."
    report(as_json, counts, line)


@flows.command(epilog=examples("flows delete news"))
@_flow_argument
@reporting
def delete(context: Context, id: str, as_json: bool) -> None:
    """Delete a flow, with its timer and seen items."""
    flow = context.rt.flows.require(id)
    report(as_json, {"changed": context.rt.flows.delete(flow.id)}, f"Deleted the flow {flow.id}.")


@flows.command(epilog=examples("flows run news --wait", "flows run orders --items '[{\"id\": 7}]'"))
@_flow_argument
@request_options
@timing_options
@wait_option
@reporting
def run(context: Context, /, id: str, wait: bool, as_json: bool, **given: Any) -> None:
    """Run a flow once, now or later, leaving its timer alone."""
    request = read_request(given.pop("items"), given.pop("items_file"), given.pop("key"))
    follow(
        context.rt, context.rt.flows.run(id, **request, **read_timing(**given)), wait=wait, as_json=as_json
    )


@flows.command(
    "reconcile-schedules", epilog=examples("flows reconcile-schedules", "flows reconcile-schedules --apply")
)
@click.option(
    "--apply", "repair", is_flag=True, help="Sync sources, repair what is found, and clear a loss of data."
)
@reporting
def reconcile(context: Context, repair: bool, as_json: bool) -> None:
    """Check every routine and timer against its code, flow or source.

    It exits 1 if a finding is left unrepaired, and is safe beside running beats.
    """
    with progress("Checking", context.rt.list(limit=1).total or None) as advance:
        coverage = context.rt.reconcile(apply=repair, progress=advance)
    left = sum(not finding.repaired for finding in coverage.findings)
    if as_json:
        print_json({**coverage.counts, "findings": coverage.findings})
    else:
        if rows := [(f.routine, f.kind, "yes" if f.repaired else "no", f.detail) for f in coverage.findings]:
            print_table(("Id", "Finding", "Repaired", "Detail"), sorted(rows))
        hint = f" Repaired {len(rows) - left:,}." if repair else " Add --apply to repair them." * bool(left)
        say(f"{tally(coverage.counts)}.{hint}")
    if left:
        raise click.exceptions.Exit(1)
