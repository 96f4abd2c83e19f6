"""Keeps a beat from running ahead of a process that the machine has stalled.

Tests shorten the lease to a second or two, and a beat rightly takes a worker that stalls for so long for
dead. So here the beat pauses too, which looks like a pause of the whole machine. A thread that has nothing
to do with the library shows that a worker runs: one that runs and fails to report is still found out.

The app imports a copy of this file, so it can use nothing else of the harness.
"""

import os
import shutil
import sys
import time
from contextlib import contextmanager, suppress
from pathlib import Path

from celery import signals

_STALL = 0.25  # Seconds without a sign.


def write_app(project, source, short_lease, conf):
    """Write the app, in lockstep on the short lease unless `conf` names its own, and return its `rt`."""
    if "routines_lease" not in conf:
        shutil.copy(__file__, project.folder)
        source = f"if os.getpid() != {os.getpid()}: import lockstep\n{source}"
    return project.write(source, **{"routines_lease": short_lease, **conf}).rt


@contextmanager
def as_one_step(project):
    """The beat waits if this process takes long over the block."""
    sign = project.folder / f"{os.getpid()}.running"
    sign.touch()
    try:
        yield
    finally:
        sign.unlink()


@contextmanager
def frozen_alone(worker):
    """Freeze a worker while the beat goes on."""
    exemption = worker.folder / f"{worker.pid}.frozen"
    exemption.touch()
    worker.freeze()
    try:
        yield
    finally:
        worker.thaw()
        exemption.unlink()


def _show_that_worker_runs(**_):
    def unpatched(module, name):
        monkey = sys.modules.get("gevent.monkey")
        return monkey.get_original(module, name) if monkey else getattr(sys.modules[module], name)

    sign, sleep = Path(f"{os.getpid()}.running").resolve(), unpatched("time", "sleep")

    def keep_showing():
        while True:
            os.utime(sign)
            sleep(_STALL / 5)

    sign.touch()
    unpatched("_thread", "start_new_thread")(keep_showing, ())


def _is_stalled(sign):
    with suppress(ProcessLookupError, FileNotFoundError):
        os.kill(int(sign.stem), 0)
        return time.time() - sign.stat().st_mtime > _STALL and not sign.with_suffix(".frozen").exists()
    return False


def _hold_beat_back(sender, **_):
    scheduler, tick = sender.scheduler, sender.scheduler.tick

    def tick_in_step():
        while any(map(_is_stalled, Path().glob("*.running"))):
            # After a silence of over half a lease, the watchdog gives everyone time to report.
            time.sleep(0.6 * scheduler.routines.settings.lease / 1000)
        return tick()

    scheduler.tick = tick_in_step


if __name__ == "lockstep":
    signals.worker_init.connect(_show_that_worker_runs)
    signals.beat_init.connect(_hold_beat_back)
