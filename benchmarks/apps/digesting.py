"""Per-agent schedules in good and bad states, and something for each of the dashboard's other pages."""

import logging
import time
from datetime import UTC, datetime

from routines import PermanentError

from .common import DAY
from .ours import app, rt

__all__ = ["app"]
_YEARLY = {"cron": "0 0 1 1 *", "per_agent": True}
# Each has a share of agents for whom it fails, in percent, and a number of past slots.
_SCHEDULES = {"healthy": (0, 3), "fails-1": (1, 3), "fails-10": (10, 3), "fails-100": (100, 1)}
logging.getLogger("routines").setLevel(logging.CRITICAL)


def _failing_for(percent):
    def digest(job):
        if int(job.agent.removeprefix("agent-")) % 100 < percent:
            raise PermanentError("the mailbox is full")

    return digest


for _name, (_percent, _) in _SCHEDULES.items():
    rt.system(_name, **_YEARLY, pack=1000)(_failing_for(_percent))


@rt.system("running", **_YEARLY)
def running(job):
    time.sleep(1)


@app.task(name="bench.slow")
def slow():
    time.sleep(1)


rt.allow(slow)
rt.limit("own", running=1, per_agent=True)


@rt.source("reports")
def reports():
    return ({"id": f"report-{n}", "task": "bench.noop", "every": 30 * DAY} for n in range(1000))


def add_agents(count):
    rt.agents.save_many(
        {"id": f"agent-{n}", "metadata": {"name": f"Customer {n}", "plan": "pro" if n % 4 else "free"}}
        for n in range(count)
    )


def run_slots():
    """Return each schedule's latest fan-out. That of "running" has only begun."""
    while not rt.get("system-running"):
        time.sleep(0.1)
    latest = {}
    for name, (_, slots) in _SCHEDULES.items():
        for years_ago in reversed(range(slots)):
            latest[name] = rt.jobs.wait(_backfill(name, years_ago), timeout=600).id
    latest["running"] = _backfill("running", 0)
    while not rt.jobs.require(latest["running"]).children.get("succeeded"):
        time.sleep(0.1)
    return latest


def enqueue_for_each(agents):
    """One job waits for its turn, and the other for its agent's limit."""
    for _ in range(2):
        rt.enqueue_many({"task": slow, "agent": f"agent-{n}", "limits": ["own"]} for n in range(agents))


def _backfill(name, years_ago):
    slot = datetime(datetime.now(UTC).year - years_ago, 1, 1, tzinfo=UTC)
    (job,) = rt.backfill(f"system-{name}", slot, slot, force=True).jobs
    return job
