"""Every kind of work at once, with small retention limits."""

import time
from itertools import count

from routines import Routines

from .common import make_app, paced

app = make_app(routines_keep_jobs=2000, routines_keep_seen=200, routines_retention_every=5)
rt = Routines(app)
rt.allow("bench.noop")
_numbers = count()


@rt.step("fresh")
def fresh(job, items):
    return job.unseen(f"{job.id}-{number}" for number in range(20))


@rt.step("flaky")
def flaky(job, items):
    if next(_numbers) % 5 == 0:
        raise ValueError("one in five fails")


@rt.system("each", every=5, per_agent=True, spread=4)
def each(job):
    pass


@rt.backlog("items", batch=50, dedupe=True)
def handle(job, item):
    pass


def set_up():
    rt.agents.save_many(range(100))
    flow = {"every": 4, "steps": ["fresh", "flaky"], "attempts": 1}
    rt.flows.save_many({"id": n, "agent": n, **flow} for n in range(100))
    rt.register_many({"id": f"plain-{n}", "task": "bench.noop", "every": 5} for n in range(100))


def keep_changing(seconds):
    for number in paced(5, seconds):
        rt.backlogs.push("items", [f"{number}-{n}" for n in range(20)])
        rt.flows.save(f"passing-{number}", at=time.time(), steps=["fresh"])
        rt.flows.delete(f"passing-{number - 20}")


def jobs_ended():
    return sum(total for name, total in rt.counters().items() if name.startswith("job:"))
