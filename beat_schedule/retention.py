"""The built-in system schedule that keeps the store's size level."""

import os
from collections.abc import Iterator
from typing import Any

from routines.model import names
from routines.model.states import State
from routines.store import Store


def retention(store: Store, job_id: str, beat_id: str) -> Iterator[None]:
    """Run one job. If the beat dies, the lease runs out and another beat starts over."""
    message: dict[str, Any] = {
        "kind": "system",
        "routine": names.RETENTION,
        "retries": 0,
        "worker": f"beat@{beat_id}",
        "queue": "",
    }
    # An Attempt would wait out an outage, and hold up the beat with it.
    jobs, token = store.jobs, os.urandom(8).hex()
    if not jobs.start(job_id, token, **message):
        return
    for _ in store.upkeep.trim():
        if not jobs.checkpoint(job_id, token):
            return
        yield
    jobs.finish(job_id, token, state=State.SUCCEEDED)
