"""Past slots of a per-agent schedule that fails for one agent in a hundred."""

import logging
import time
from datetime import UTC, datetime

from routines import PermanentError

from .ours import app, rt

__all__ = ["app"]
_ID = "system-digest"
logging.getLogger("routines").setLevel(logging.CRITICAL)


@rt.system("digest", cron="0 0 1 1 *", per_agent=True, pack=1000)
def digest(job):
    if job.agent.endswith("-failing"):
        raise PermanentError("the mailbox is full")


def add_agents(count):
    rt.agents.save_many(f"agent-{n}{'-failing' * (n % 100 == 0)}" for n in range(count))


def run_slots(count):
    """Return the latest fan-out."""
    while not rt.get(_ID):
        time.sleep(0.1)
    this_year = datetime.now(UTC).year
    for year in range(this_year - count + 1, this_year + 1):
        slot = datetime(year, 1, 1, tzinfo=UTC)
        (job,) = rt.backfill(_ID, slot, slot, force=True).jobs
        rt.jobs.wait(job, timeout=600)
    return job
