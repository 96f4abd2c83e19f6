"""`rt.enqueue` for a thousand agents or, with BENCHMARK_DELAY, Celery's own calls."""

import os
import time
from statistics import median

import redis

from routines import Routines
from routines.model.batches import batched

from . import tally
from .common import DAY, URL, make_app, paced, timed

IS_STOCK = bool(os.environ.get("BENCHMARK_DELAY"))
app = make_app()
noop = app.tasks["bench.noop"]
notes = redis.Redis.from_url(f"{URL}/2")


@app.task(name="bench.stamp")
def stamp(called):
    notes.rpush("waits", time.time() - called)


async def work(job, items):
    await tally.async_work()


if not IS_STOCK:
    rt = Routines(app)
    rt.allow("bench.*")
    rt.step("work")(work)


def _agent(number):
    return f"agent-{number % 1000}"


def _send_one(task, argument, number):
    task.delay(argument) if IS_STOCK else rt.enqueue(task, args=[argument], agent=_agent(number))


def send_singly(count):
    _send_one(noop, 0, 0)  # It connects.
    return timed(lambda: [_send_one(noop, number, number) for number in range(count)])


def send(count):
    return timed(
        lambda: rt.enqueue_many({"task": noop, "args": [n], "agent": _agent(n)} for n in range(count))
    )


def time_starts(count):
    """Return the seconds from each call to its task's start, but for the first, which warm the workers up."""
    for number in paced(50, (count + 50) / 50):
        _send_one(stamp, time.time(), number)
    time.sleep(1)
    return [float(wait) for wait in notes.lrange("waits", 50, -1)]


def send_flows(count):
    rt.flows.save("work", steps=["work"])
    rt.pause("flow-work")
    rt.flows.run_many({"id": "work", "items": [n], "agent": _agent(n)} for n in range(count))
    rt.resume("flow-work")


def send_for_next_week(count):
    for numbers in batched(range(count), 100_000):
        if IS_STOCK:
            for number in numbers:
                noop.apply_async([number], countdown=7 * DAY)
        else:
            rt.enqueue_many(
                {"task": noop, "args": [n], "agent": _agent(n), "delay": 7 * DAY + n / 10} for n in numbers
            )


def time_ticks():
    def tick():
        rt.store.timers.due(offset=0, limit=2500, foreign=[], can_send=True)

    return median(timed(tick) for _ in range(1000))
