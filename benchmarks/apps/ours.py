"""celery-routines at its default settings, so with a record of every job."""

import os
import random
import time
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from itertools import islice
from pathlib import Path

from routines import Routines
from routines.model.entry import read_entry
from routines_beat.dispatcher import Dispatcher

from . import tally
from .common import DAY, crons, make_app, paced, timed

PACK = int(os.environ.get("BENCHMARK_PACK") or 0) or None

app = make_app()
rt = Routines(app)
rt.allow("bench.noop")
_ENTRIES = Path("entries")
if _ENTRIES.exists():
    entry = {
        "task": "bench.noop",
        "schedule": 30 * DAY,
        "last_run_at": datetime.now(UTC) - timedelta(days=31),
    }
    app.conf.beat_schedule = {f"due-{n}": {**entry, "args": [n]} for n in range(int(_ENTRIES.read_text()))}


@rt.step("noop")
def step(job, items):
    pass


@rt.system("each", cron="0 0 29 2 *", per_agent=True, pack=PACK)
def each(job):
    tally.work()


@rt.system("each-async", cron="0 0 29 2 *", per_agent=True, pack=PACK)
async def each_async(job):
    await tally.async_work()


@rt.backlog("items")
def handle(job, item):
    pass


@contextmanager
def days_ago(days):
    link = rt.store.link
    link.clock = lambda: int((time.time() - days * DAY) * 1000)
    yield
    link.clock = None


def in_batches(save, specs):
    specs = iter(specs)
    while batch := list(islice(specs, 50_000)):
        save(batch)


def routine(name, number, **timing):
    return {"id": f"{name}-{number}", "task": "bench.noop", "args": [number], **timing}


def add_due(count, kind="interval"):
    if kind == "entry":
        _ENTRIES.write_text(str(count))
        return
    with days_ago(8):
        if kind == "interval":
            in_batches(rt.register_many, (routine("due", n, every=30 * DAY) for n in range(count)))
        else:
            timings = ({"cron": f"{m} {h} {day} * {wd}", "tz": tz} for m, h, day, wd, tz in crons(count))
            in_batches(rt.register_many, (routine("due", n, **timing) for n, timing in enumerate(timings)))
    if kind == "cron":
        leave_one_slot_due([f"due-{n}" for n in range(count)])


def add_due_for_agents(count, agents):
    add_agents(agents)
    with days_ago(8):
        rt.register_many(routine("due", n, every=30 * DAY, agent=f"agent-{n % agents}") for n in range(count))


def time_small_tenants(count):
    """Return the seconds from each one's slot to its start."""
    tenants, first = [f"small-{n}" for n in range(count)], time.time() + 0.5
    rt.agents.save_many(tenants)
    rt.flows.save_many(
        {"id": tenant, "every": DAY, "start": first + n, "steps": ["noop"], "agent": tenant}
        for n, tenant in enumerate(tenants)
    )
    time.sleep(count + 1)
    jobs = [rt.jobs.wait(rt.jobs.list(routine=f"flow-{id}").items[0].id, timeout=600) for id in tenants]
    return [(job.started_at - job.slot).total_seconds() for job in jobs]


def leave_one_slot_due(ids):
    timers, now = rt.store.timers, rt.store.link.now()

    def move(page):
        stored = zip(page, timers.read(page), strict=True)
        timers.move([(id, s, read_entry(s.entry).definition.recurrence.latest(now, 0)) for id, s in stored])

    for start in range(0, len(ids), 500):
        move(ids[start : start + 500])


def add_idle(count):
    with days_ago(-1):  # So that none comes due.
        in_batches(rt.register_many, (routine("idle", n, every=30 * DAY) for n in range(count)))


def add_flows(count):
    start = time.time() + DAY
    flows = ({"id": n, "every": "daily", "start": start, "steps": [{"use": "noop"}]} for n in range(count))
    in_batches(rt.flows.save_many, flows)


def declare(count):
    return timed(lambda: rt.register_many(routine("idle", n, every=DAY) for n in range(count)))


def declare_singly(count):
    return timed(lambda: [rt.register(f"idle-{n}", "bench.noop", args=[n], every=DAY) for n in range(count)])


def add_steady(count, first, gap):
    rt.register_many(routine("steady", n, every=200, start=first + n * gap) for n in range(count))


def edit(rate, seconds, count):
    for number in paced(rate, seconds):
        rt.register(f"idle-{random.randrange(count)}", "bench.noop", args=[number], every=30 * DAY)


def add_agents(count):
    rt.agents.save_many(f"agent-{n}" for n in range(count))


def add_ticker(first, gap):
    rt.register("ticker", "bench.noop", every=gap, start=first, queue="ticks", missed="all", overlap="allow")


def start(schedule):
    return rt.run(f"system-{schedule}")


def fan_out():
    """Return the seconds from the tick until every child is sent, or waits its turn in the store."""
    id = start("each")
    while (record := rt.store.history.read([id])[0])["state"] in ("unsent", "queued", "running"):
        time.sleep(0.01)
    return (record["since"] - record["created"]) / 1000


def run_for_each_agent(schedule):
    """Return when the last child's outcome was recorded."""
    job = rt.jobs.wait(start(schedule), timeout=600)
    assert job.state == "succeeded", job
    return job.ended_at.timestamp()


def drain(count):
    """Return the seconds from the first pass's start to the last item, with all items there beforehand."""
    rt.pause_all()
    rt.backlogs.push("items", range(count))
    rt.resume_all()
    while not (status := rt.backlogs.get("items")).moved_at or status.waiting + status.leased:
        time.sleep(0.02)
    first = rt.jobs.list(routine="backlog:items", limit=10_000).items[-1]
    return (status.moved_at - first.slot).total_seconds()


def add_history(routines, rounds):
    """Make job records through the real scripts. One job in fifty runs, and the rest are cancelled."""
    store, link = rt.store, rt.store.link
    with days_ago(1.01):
        in_batches(rt.register_many, (routine("tenant", n, every=DAY // rounds) for n in range(routines)))
    dispatcher = Dispatcher(rt.store, rt.catalog, rt.sender, mend=print)
    publish = rt.sender.publish

    def send_and_end(jobs):
        store.jobs.mark_sent(publish(jobs))
        for job in jobs[::50]:
            store.jobs.start(
                job.id, "token", kind="task", routine=job.routine, retries=0, worker="w", queue="celery"
            )
            store.jobs.finish(job.id, "token", state="succeeded")
        store.jobs.cancel([job.id for job in jobs], "benchmark")
        link.send(("UNLINK", "celery"))

    rt.sender.publish = send_and_end
    for round in range(rounds):
        with days_ago(1.01 - (round + 0.9) / rounds):
            while dispatcher.turn() == 0:
                pass
    return sum(rt.jobs.counts().values())
