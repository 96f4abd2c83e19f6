"""python -m chaos.losses --seed 1 --minutes 3"""

import shutil
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import click
from redis import RedisError

from routines import StoreUnavailable
from routines.model.states import UNFINISHED
from tests.harness import Process, wait_until

from .accounts import Audit, audit
from .archive import ARCHIVE, ArchiveServer, archive_faults
from .driver import Driver
from .faults import Fault, plan
from .scenario import Scenario
from .workload import declare


class LossDriver(Driver):
    """Work is lost in its run, so it asks whether `missing` knows which, and not whether all was done."""

    def __init__(self, folder: Path, archive: ArchiveServer) -> None:
        super().__init__(folder)
        self._archive = archive
        self.audit = Audit()

    def _process(self, name: str) -> Process:
        process = super()._process(name)
        process.env["ROUTINES_ARCHIVE_URL"] = self._archive.url
        return process

    def _inflict(self, faults: list[Fault], seconds: float) -> None:
        self._processes[ARCHIVE] = self._archive
        self._loss = max((f for f in faults if f.target == "redis"), key=lambda fault: fault.start)
        super()._inflict(faults, seconds)

    def _heal_process(self, fault: Fault) -> None:
        if fault is not self._loss:
            super()._heal_process(fault)
            return
        del self._hurt["redis"]
        self._processes["redis"].start(keep_data=False)
        wait_until(self._declare_again, 60, what="the routines to be registered again")

    def _declare_again(self) -> bool:
        with suppress(StoreUnavailable, RedisError):
            declare(self._rt, Scenario.load(self._folder))
            return True
        return False

    def _settle(self, scenario: Scenario) -> None:
        rt = self._rt
        vars(rt.settings)["archive_url"] = self._archive.url
        for process in self._processes.values():
            process.wait_ready()
        wait_until(self._changes.catch_up, 60, what="every pause to be lifted")
        time.sleep(scenario.lease)  # For the last slots to be claimed.

        def is_quiet() -> bool:
            self._restart_crashed()
            counts = rt.jobs.counts()
            return not any(counts[state] for state in UNFINISHED)

        wait_until(is_quiet, 60 * scenario.lease, what="the work to end", interval=1)
        self.audit = audit(rt, self._folder)


@click.command(context_settings={"show_default": True})
@click.option("--seed", default=1, help="Decides the faults.")
@click.option("--minutes", default=3.0, type=click.FloatRange(0.5, 120), help="How long slots fall due.")
@click.option(
    "--every", default=30.0, type=click.FloatRange(1, 600), help="Each routine's interval, seconds."
)
@click.option("--lease", default=10.0, type=click.FloatRange(2, 60), help="Seconds. Faults scale with it.")
def main(seed: int, minutes: float, every: float, lease: float) -> None:
    """Also kill the archive's database and empty Redis, then check `missing` against what was done."""
    seconds, folder = minutes * 60, Path(tempfile.mkdtemp(prefix="routines-chaos-"))
    click.echo(f"Seed {seed}, {minutes:g} minutes. Logs and output: {folder}")
    faults = [fault for fault in plan(seed, seconds, lease) if fault.action != "fill"]
    if not any(fault.target == "redis" for fault in faults):
        raise click.BadParameter("is too short for Redis to be killed", param_hint="--minutes")
    with ArchiveServer(folder) as archive:
        driver = LossDriver(folder, archive)
        driver.run(faults + archive_faults(seed, seconds, lease), seconds, every, lease, None)
    found = driver.audit
    click.echo(f"Listed as missing: {found.listed}")
    click.echo(f"Undone, and from before where the records begin: {found.beyond_records}")
    problems = {"Undone and not listed": found.unlisted, "Listed wrongly": found.wrongly_listed}
    for name, works in problems.items():
        click.echo(f"{name}: {len(works)}" + (f", such as {', '.join(works[:3])}" if works else ""))
    if any(problems.values()):
        click.echo("FAILED")
        sys.exit(1)
    shutil.rmtree(folder)
    click.echo("PASSED")


if __name__ == "__main__":
    main()
