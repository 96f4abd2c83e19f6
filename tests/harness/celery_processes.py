"""Celery's own beat and worker commands."""

import os
import sys
from pathlib import Path

from .process import Process

START_METHOD = os.environ.get("START_METHOD", "fork")  # scripts/test-on sets it.
_PROGRAMS = {
    "fork": ["-m", "celery"],
    # As on macOS, where this is billiard's default. Before 5.7, Celery's own pool needs the variable.
    "spawn": [
        "-c",
        "import os, billiard, celery.__main__, celery.app.base; billiard.set_start_method('spawn');"
        "os.environ['FORKED_BY_MULTIPROCESSING'] = '1'; celery.__main__.main()",
    ],
}


def _celery(module, role, start_method="fork"):
    return [sys.executable, *_PROGRAMS[start_method], "-A", module, role, "--loglevel", "INFO"]


class Beat(Process):
    """Ready once the app is imported, which is just before the scheduler boots."""

    def __init__(self, module, folder, *args, env=None):
        command = [*_celery(module, "beat"), *args]
        super().__init__(command, folder, label="beat", env=env, ready_log=r"beat: Starting\.\.\.")


class Worker(Process):
    """Ready once it takes tasks."""

    def __init__(
        self, module, folder, *args, pool="prefork", concurrency=2, env=None, start_method=START_METHOD
    ):
        command = [*_celery(module, "worker", start_method), "--pool", pool, "--concurrency", concurrency]
        # A prefork pool that is killed leaves a temporary folder behind.
        env = {"TMPDIR": Path(folder).resolve(), **(env or {})}
        super().__init__(command, folder, label="worker", env=env, ready_log=r"\S+@\S+ ready\.")
        self.node_name = f"{self.label}@localhost"
        self.command += ["--hostname", self.node_name, "--without-mingle", "--without-gossip", *args]
