"""python -m chaos.losses --seed 1 --minutes 3"""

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
from .command import chaos_command, conclude, new_folder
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


@chaos_command(minutes=3, shortest=0.5, every=30)
def main(seed: int, minutes: float, every: float, lease: float) -> None:
    """Also kill the archive's database and empty Redis, then check `missing` against what was done."""
    seconds = minutes * 60
    faults = [fault for fault in plan(seed, seconds, lease) if fault.action != "fill"]
    if not any(fault.target == "redis" for fault in faults):
        raise click.BadParameter("is too short for Redis to be killed", param_hint="--minutes")
    folder = new_folder(seed, minutes)
    with ArchiveServer(folder) as archive:
        driver = LossDriver(folder, archive)
        driver.run(faults + archive_faults(seed, seconds, lease), seconds, every, lease, None)
    found = driver.audit
    click.echo(f"Listed as missing: {found.listed}")
    click.echo(f"Undone, and from before where the records begin: {found.beyond_records}")
    conclude({"Undone and not listed": found.unlisted, "Listed wrongly": found.wrongly_listed}, folder)


if __name__ == "__main__":
    main()
