"""python -m chaos --seed 1 --minutes 10"""

from collections import Counter

import click

from .archive import archive_faults
from .checker import check
from .command import chaos_command, conclude, new_folder
from .driver import Driver
from .faults import plan
from .sabotage import SABOTAGE


@chaos_command(minutes=10, shortest=0.1, every=60)
@click.option("--without", type=click.Choice(list(SABOTAGE)), help="Remove a safeguard. The run should fail.")
def main(seed: int, minutes: float, every: float, lease: float, without: str | None) -> None:
    """Kill and freeze beats, workers and Redis, then check that all work was done and none done twice."""
    seconds = minutes * 60
    if every > seconds:
        raise click.BadParameter("is longer than the run", param_hint="--every")
    faults = plan(seed, seconds, lease) + archive_faults(seed, seconds, lease)
    folder = new_folder(seed, minutes)
    _show("Faults", Counter(f"{fault.action} {fault.target.partition('-')[0]}" for fault in faults))
    driver = Driver(folder)
    driver.run(faults, seconds, every, lease, without)

    verdict = check(folder)
    click.echo(f"Expected: {verdict.slots} slots, {verdict.agent_slots} agent slots, {verdict.items} items")
    repairs = {name.removeprefix("repair:"): n for name, n in driver.counters.items() if "repair:" in name}
    _show("Repairs", repairs)
    ended = sum(count for name, count in driver.counters.items() if name.startswith("job:"))
    click.echo(f"Records that retention left: {driver.records} of {ended}")
    click.echo(f"Records dropped for lack of memory before the archive had them: {driver.dropped}")
    click.echo(f"Duplicate messages refused: {driver.counters.get('duplicate', 0)}")
    click.echo(f"Done again after a kill or freeze cut the run short: {verdict.redone_after_fault}")
    if delays := verdict.delays:
        click.echo(
            f"Delay after the slot: median {delays[len(delays) // 2]:.2f} s, longest {delays[-1]:.0f} s"
        )
    problems = {
        "Missing": verdict.missing,
        "Finished and run again": verdict.run_again,
        "Done and not archived": driver.unarchived[driver.dropped :],
        "Never scheduled": verdict.unexpected,
        "More at once than the limit": verdict.over_limit,
        "Processes that exited by themselves": list(driver.crashes.elements()),
    }
    conclude(problems, folder)


def _show(title: str, counts: dict[str, int]) -> None:
    click.echo(f"{title}: {', '.join(f'{name} {n}' for name, n in sorted(counts.items())) or 'none'}")


if __name__ == "__main__":
    main()
