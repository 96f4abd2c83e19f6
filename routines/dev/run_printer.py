"""Prints each job once, when it has ended."""

import time
from collections.abc import Callable
from datetime import UTC, datetime

from routines import Routines, StoreUnavailable
from routines.model.records import JobRecord

POLL_SECONDS = 0.5
RECENT_JOBS = 100


class RunPrinter:
    def __init__(self, rt: Routines, say: Callable[[str], None]) -> None:
        self._rt = rt
        self._say = say
        self._since = datetime.now(UTC)
        self._printed: set[str] = set()
        self._next_poll = 0.0

    def poll(self) -> None:
        if time.monotonic() < self._next_poll:
            return
        self._next_poll = time.monotonic() + POLL_SECONDS
        try:
            jobs = self._rt.jobs.list(limit=RECENT_JOBS).items
        except StoreUnavailable:
            return  # the supervisor is restarting Redis
        ended = [(job.ended_at, job) for job in jobs if job.ended_at and job.ended_at >= self._since]
        for ended_at, job in sorted(ended, key=lambda pair: pair[0]):
            if job.id not in self._printed:
                self._say(f"{ended_at.astimezone():%H:%M:%S}  {_describe(job)}")
        self._printed = {job.id for _, job in ended}


def _describe(job: JobRecord) -> str:
    steps = " > ".join(f"{step.name} {step.items}" for step in job.steps if step.items is not None)
    children = ", ".join(f"{count} {state}" for state, count in job.children.items())
    detail = job.error or job.reason or steps or (children and f"agents: {children}")
    return f"{job.routine:<17} {job.agent or '-':<5} {job.state:<10} {detail}".rstrip()
