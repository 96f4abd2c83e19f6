"""Runs the cases, and prints medians and ratios."""

from statistics import median

import click

from .plan import cases
from .report import HEADER, Row
from .stage import OURS, Stage


@click.command(epilog=f"Cases: {', '.join(case.name for case in cases(1))}.")
@click.argument("names", nargs=-1, type=click.Choice([case.name for case in cases(1)]), metavar="[CASE]...")
@click.option("--runs", default=3, help="Runs of each case, of which the median is shown.")
@click.option("--scale", default=1.0, help="Multiplies every size.")
@click.option("--alone", is_flag=True, help="Leave out the peers.")
def main(names, runs, scale, alone):
    """Measure celery-routines and its peers, each on a fresh Redis. Run nothing else meanwhile."""
    click.echo(HEADER)
    for case in cases(scale):
        if names and case.name not in names:
            continue
        samples = {}
        # Contenders take turns, so that a slow spell of the machine falls on all alike.
        for _ in range(1 if case.is_long else runs):
            for contender in (OURS,) if alone else case.contenders:
                for unit, value in case.measure(contender).items():
                    samples.setdefault(unit, {}).setdefault(contender, []).append(value)
        for unit, by_contender in samples.items():
            click.echo(Row(case.title, unit, {name: median(values) for name, values in by_contender.items()}))
    click.echo(f"\nThe longest that {OURS} held Redis: {Stage.slowest[0]:.1f} ms, in {Stage.slowest[1]}")


main(prog_name="scripts/benchmark")
