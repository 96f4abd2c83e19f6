"""One slot of a per-agent schedule that fails for some agents."""

import logging
import statistics
import time

from routines import PermanentError

from .ours import app, rt

__all__ = ["app"]
_ID = "system-invoice"
logging.getLogger("routines").setLevel(logging.CRITICAL)


@rt.system("invoice", at="2020-01-01T00:00Z", per_agent=True, pack=1000)
def invoice(job):
    if job.agent.endswith("-failing"):
        raise PermanentError("no card")


def add_agents(count, failing):
    is_failing = set(range(0, count, count // failing)[:failing]) if failing else ()
    rt.agents.save_many(f"agent-{n}{'-failing' * (n in is_failing)}" for n in range(count))


def time_missing(expected):
    """Return the seconds that a page of 100 takes, with its total."""
    while not ((routine := rt.get(_ID)) and routine.recent):
        time.sleep(0.1)
    rt.jobs.wait(routine.recent[0].job, timeout=600)
    durations = []
    for _ in range(3):
        began = time.perf_counter()
        assert rt.missing(_ID, limit=100).total == expected
        durations.append(time.perf_counter() - began)
    return statistics.median(durations)
