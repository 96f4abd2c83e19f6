"""Dramatiq on Redis, with no result backend. Its actor is plain, as an async one holds a thread too."""

import dramatiq
from dramatiq.brokers.redis import RedisBroker

from . import tally


class SayReady(dramatiq.Middleware):
    def after_worker_boot(self, broker, worker):
        tally.say_ready()


broker = RedisBroker(url=f"{tally.URL}/0")
broker.add_middleware(SayReady())


@dramatiq.actor(broker=broker)
def work(agent):
    tally.work()


dramatiq.set_broker(broker)


def worker_arguments(at_once):
    # A thread for each job that waits. Empty jobs are fastest on one.
    return [
        "dramatiq",
        __name__,
        "--processes",
        2,
        "--threads",
        at_once if tally.SECONDS else 1,
    ]


def send(count):
    for number in range(count):
        work.send(f"agent-{number}")
