"""The built-in system schedule that keeps the store's size level."""

from collections.abc import Iterator

from routines import names
from routines.core import Core
from routines.jobs.attempt import Attempt


def retention(core: Core, job_id: str, beat_id: str) -> Iterator[None]:
    """Run one job. If the beat dies, the lease runs out and another beat starts over."""
    message = {
        "kind": "system",
        "routine": names.RETENTION,
        "retries": 0,
        "worker": f"beat@{beat_id}",
        "queue": "",
    }
    attempt = Attempt.claim(core, job_id, **message)
    if attempt is None:
        return
    for _ in core.store.upkeep.trim():
        if not attempt.is_current():
            return
        yield
    attempt.finish("succeeded")
