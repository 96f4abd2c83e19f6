"""taskiq on a Redis stream, with acknowledgements and no result backend."""

import asyncio
import time

from taskiq import TaskiqEvents
from taskiq_redis import RedisStreamBroker

from . import tally

broker = RedisStreamBroker(f"{tally.URL}/0", consumer_id="0", socket_timeout=None)
broker.add_event_handler(TaskiqEvents.WORKER_STARTUP, lambda _: tally.say_ready())


@broker.task("work")
async def work(agent, due=None):
    await tally.async_work(due)


def worker_arguments(at_once):
    limits = ["--max-async-tasks", at_once, "--max-prefetch", at_once]
    return [
        "taskiq",
        "worker",
        f"{__name__}:broker",
        "-w",
        2,
        "--no-parse",
        "--log-level",
        "WARNING",
        *limits,
    ]


def send(count):
    async def send_all():
        for number in range(count):
            await work.kiq(f"agent-{number}")

    asyncio.run(send_all())


def send_one_at_a_time(rate, seconds):
    async def send_all():
        first = time.time()
        for number in range(rate * seconds):
            await asyncio.sleep((due := first + number / rate) - time.time())
            await work.kiq(f"agent-{number % 200}", due)

    asyncio.run(send_all())
