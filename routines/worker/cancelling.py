"""Cancelling jobs, by the API or by Celery's revoke, which is what Flower sends."""

import os
import signal
from collections.abc import Mapping
from contextlib import suppress

from routines.model.states import State
from routines.signals import logger
from routines.store import Store


def cancel_with_children(store: Store, id: str, reason: str, *, terminate: bool = False) -> list[str]:
    cancelled = store.jobs.cancel([id], reason, terminate=terminate)
    for made in store.fan_outs.make_children(id) if cancelled else ():
        cancelled += made["ended"]
    for children in store.history.children(id):
        cancelled += store.jobs.cancel([child["id"] for child in children], reason, terminate=terminate)
    return cancelled


def kill_runaways(store: Store, worker: str, processes: Mapping[str, int]) -> None:
    """Kill the processes of jobs that are to be terminated. Each is given by its message's first job."""
    for job in store.history.read(store.launches.to_terminate()):
        pid = processes.get(job.get("pack", job["id"]))
        if pid and job.get("worker") == worker and "stopping" in job:
            logger.warning("Job %s is terminated, so its process %d is killed", job["id"], pid)
            # Celery's own terminate would revoke the message, and with it the rest of a pack.
            with suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
            store.jobs.finish(job["id"], job["stopping"], state=State.CANCELLED)
