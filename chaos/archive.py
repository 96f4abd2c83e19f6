"""The archive's database in a run: its faults, and whether it ends up with all the work that was done."""

import random
import signal
from collections.abc import Iterable
from contextlib import suppress
from itertools import cycle
from pathlib import Path

import psutil

from tests.harness import PostgresServer, Process
from tests.harness.archives import sql, with_driver

from .faults import Fault

ARCHIVE = "archive"
_SERVED = """
SELECT routine || ' ' || coalesce(agent, '-') || ' ' || (extract(epoch FROM slot) * 1000)::bigint
FROM routines_jobs WHERE state = 'succeeded'
"""


class ArchiveServer(PostgresServer):
    """A PostgreSQL that is hurt as a whole, though each connection's process leads a group of its own."""

    def __init__(self, folder: Path) -> None:
        super().__init__(folder)
        self.url = with_driver(self.url)

    def freeze(self) -> None:
        self._signal_all(signal.SIGSTOP)

    def thaw(self) -> None:
        self._signal_all(signal.SIGCONT)

    def kill(self) -> None:
        """It gets no chance to end a transaction, and has to recover as it starts again."""
        self.freeze()  # Or it could start another child meanwhile.
        children = self._signal_all(signal.SIGKILL)[1:]
        Process.kill(self)
        psutil.wait_procs(children, timeout=5)

    def lacks(self, work: Iterable[str]) -> list[str]:
        """Return those slots, named as the checker names them, of which it has no success."""
        return sorted(set(work) - {served for (served,) in sql(self.url, _SERVED)})

    def _signal_all(self, number: int) -> list[psutil.Process]:
        if not self.running:
            return []
        processes = [parent := psutil.Process(self.pid), *parent.children()]
        for process in processes:
            with suppress(psutil.NoSuchProcess):
                process.send_signal(number)
        return processes


def archive_faults(seed: int, seconds: float, lease: float) -> list[Fault]:
    """The database is out for about half of the run, by turns killed and frozen."""
    chance, actions = random.Random(f"{ARCHIVE} {seed}"), cycle(("kill", "freeze"))
    faults, moment = [], 0.0
    while (moment := moment + chance.uniform(1, 2) * lease) < seconds:
        start, moment = moment, moment + chance.uniform(0.3, 2.5) * lease
        faults.append(Fault(next(actions), ARCHIVE, start, moment))
    return faults
