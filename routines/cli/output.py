"""Printing: lines, tables, JSON and progress. Users' text is never read as markup or terminal codes."""

import dataclasses
import json
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import datetime
from typing import Any

import click
from rich.cells import cell_len, set_cell_size
from rich.console import Console
from rich.table import Table
from rich.text import Text

from routines.model.checks import is_showable

json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")

_COLOURS = {
    "green": ("active", "succeeded", "ok", "created"),
    "yellow": ("paused", "inactive", "partial", "advice", "deferred", "skipped", "updated", "rescheduled"),
    "red": ("degraded", "invalid", "failed", "failure", "lost", "expired", "refused", "rejected", "deleted"),
}
_COLOUR_OF = {word: colour for colour, words in _COLOURS.items() for word in words}
_COLOURED_COLUMNS = ("Status", "State", "Outcome", "Level")
_GAP = "  "


def examples(*commands: str) -> str:
    """Return a command's epilog."""
    return "\b\nExamples:\n" + "\n".join(f"  routines {command}" for command in commands)


def plain(value: object) -> str:
    """Return one line, with control characters written as escapes."""
    text = "-" if value is None else str(value)
    return text if text.isprintable() else "".join(c if is_showable(c) else ascii(c)[1:-1] for c in text)


def say(line: object = "") -> None:
    click.echo(plain(line))


def print_json(value: object) -> None:
    """Records become objects, and times ISO 8601."""
    click.echo(json.dumps(value, indent=2, default=_as_data))


def report(as_json: bool, value: object, line: str) -> None:
    """Print the value as JSON, or else the line."""
    print_json(value) if as_json else say(line)


def print_fields(fields: Mapping[str, object]) -> None:
    """Print names and values, leaving out the empty ones. A list gets a line for each item."""
    shown = {name: value for name, value in fields.items() if value not in (None, "", [], {})}
    width = max(map(len, shown), default=0)
    for name, value in shown.items():
        for position, item in enumerate(value if isinstance(value, list) else [value]):
            click.echo(f"{'' if position else name:<{width}}{_GAP}{_styled(name, plain(item))}")


def print_table(headings: Sequence[str], rows: Iterable[Sequence[object]], *, empty: str = "None.") -> None:
    """Print aligned columns. On a terminal, long cells wrap; in a pipe, each row is one line."""
    cells = [[plain(cell) for cell in row] for row in rows]
    if not cells:
        say(empty)
        return
    widths = [max(map(cell_len, column)) for column in zip(headings, *cells, strict=True)]
    if not sys.stdout.isatty():  # rich would take seconds over a long list.
        for row in (headings, *cells):
            click.echo(_GAP.join(map(set_cell_size, row, widths)).rstrip())
        return
    table = Table(box=None, pad_edge=False)
    for heading, width in zip(headings, widths, strict=True):
        is_id = heading == "Id"  # Ids stay whole, so that they can be copied.
        table.add_column(heading, overflow="fold", no_wrap=is_id, min_width=width if is_id else None)
    for row in cells:
        table.add_row(*map(Text.from_ansi, map(_styled, headings, row)))
    Console().print(table, crop=False)


@contextmanager
def progress(label: str, total: int | None = None) -> Iterator[Callable[[int], None]]:
    """Yield a function that counts finished work. A bar shows on a terminal, and leaves no trace."""
    if not sys.stderr.isatty():
        yield lambda count: None
        return
    from rich.progress import Progress

    with Progress(console=Console(stderr=True), transient=True, redirect_stdout=False) as bar:
        task = bar.add_task(label, total=total)
        yield lambda count: bar.advance(task, count)


def _as_data(value: Any) -> Any:
    if dataclasses.is_dataclass(value):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    return value.isoformat() if isinstance(value, datetime) else str(value)


def _styled(heading: str, text: str) -> str:
    colour = _COLOUR_OF.get(text) if heading in _COLOURED_COLUMNS else None
    return click.style(text, fg=colour) if colour else text
