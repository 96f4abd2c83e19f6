"""What the two chaos commands share: their options, their folder and their last words."""

import shutil
import sys
import tempfile
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

import click


def chaos_command(
    *, minutes: float, shortest: float, every: float
) -> Callable[[Callable[..., None]], click.Command]:
    """Return a decorator that makes a command with these defaults, and `shortest` as its least minutes."""
    options = [
        click.Option(["--seed"], default=1, help="Decides the faults."),
        _number("--minutes", minutes, shortest, 120, "How long slots fall due."),
        _number("--every", every, 1, 600, "Each routine's interval, seconds."),
        _number("--lease", 10, 2, 60, "Seconds. Faults scale with it."),
    ]
    return click.command(params=options, context_settings={"show_default": True})


def _number(name: str, default: float, least: float, most: float, help: str) -> click.Option:
    return click.Option([name], default=default, type=click.FloatRange(least, most), help=help)


def new_folder(seed: int, minutes: float) -> Path:
    folder = Path(tempfile.mkdtemp(prefix="routines-chaos-"))
    click.echo(f"Seed {seed}, {minutes:g} minutes. Logs and output: {folder}")
    return folder


def conclude(problems: Mapping[str, Sequence[object]], folder: Path) -> None:
    """Print the verdict. The folder is kept only if the run failed."""
    for name, found in problems.items():
        click.echo(f"{name}: {len(found)}" + (f", such as {found[0]}" if found else ""))
    if any(problems.values()):
        click.echo("FAILED")
        sys.exit(1)
    shutil.rmtree(folder)
    click.echo("PASSED")
