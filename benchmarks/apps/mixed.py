"""One app for the mixed cases, with the library or, with BENCHMARK_STOCK, without it."""

import os
import time

from . import tally
from .common import make_app, paced

app = make_app()
IS_STOCK = bool(os.environ.get("BENCHMARK_STOCK"))


@app.task(name="bench.nap")
def nap(label, seconds, due):
    tally.work(seconds, label, due)


@app.task(name="bench.own")
def own(seconds, due):
    """The application's own task. Each sends another, so that the queue stays as long as it was."""
    tally.work(seconds, "own", due)
    own.delay(seconds, time.time())


if not IS_STOCK:
    from routines import Routines

    rt = Routines(app)
    rt.allow(nap)

    @rt.system("fan-out", cron="0 0 29 2 *", per_agent=True)
    def fan_out(job):
        tally.work(tally.SECONDS, "fan-out", job.slot.timestamp())

    @rt.step("await")
    async def wait(job, items):
        await tally.async_work(job.slot.timestamp())


def add_jobs(label, agents, each, seconds):
    """Make `each` jobs due now for each of so many agents."""
    ids, now = [f"{label}-{n}" for n in range(agents)], time.time()
    args = [label, seconds, now]
    if IS_STOCK:
        for _ in range(agents * each):
            nap.delay(*args)
        return
    rt.agents.save_many(ids)
    rt.register_many(
        {"id": f"{id}-{n}", "task": "bench.nap", "args": args, "at": now, "agent": id}
        for id in ids
        for n in range(each)
    )


def add_newcomers(count, rate):
    for number in paced(rate, count / rate):
        add_jobs(f"new-{number}", 1, 1, 0.01)


def add_own_backlog(count, seconds):
    for _ in range(count):
        own.delay(seconds, time.time())


def start_fan_out(agents):
    if IS_STOCK:
        return add_jobs("fan-out", agents, 1, tally.SECONDS)
    rt.agents.save_many(range(agents))
    return rt.run("system-fan-out")


def send_one_at_a_time(rate, seconds):
    """Each of 200 agents has many async flows, and no two are due together."""
    rt.agents.save_many(range(200))
    first = time.time() + 1
    rt.flows.save_many(
        {"id": n, "at": first + n / rate, "agent": n % 200, "steps": ["await"]} for n in range(rate * seconds)
    )
