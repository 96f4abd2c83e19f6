"""Celery's own beat and worker commands."""

import sys
from pathlib import Path

from .process import Process


def _celery(module, role):
    return [sys.executable, "-m", "celery", "-A", module, role, "--loglevel", "INFO"]


class Beat(Process):
    """Ready once the app is imported, which is just before the scheduler boots."""

    def __init__(self, module, folder, *args, env=None):
        command = [*_celery(module, "beat"), *args]
        super().__init__(command, folder, label="beat", env=env, ready_log=r"beat: Starting\.\.\.")


class Worker(Process):
    """Ready once it takes tasks."""

    def __init__(self, module, folder, *args, pool="prefork", concurrency=2, env=None):
        command = [*_celery(module, "worker"), "--pool", pool, "--concurrency", concurrency]
        # A prefork pool that is killed leaves a temporary folder behind.
        env = {"TMPDIR": Path(folder).resolve(), **(env or {})}
        super().__init__(command, folder, label="worker", env=env, ready_log=r"\S+@\S+ ready\.")
        self.node_name = f"{self.label}@localhost"
        self.command += ["--hostname", self.node_name, "--without-mingle", "--without-gossip", *args]
