"""What the contenders share: the app, the empty task, and the mix of schedules."""

import os
import random
import time

import redis
from celery import Celery, signals

URL = os.environ["BENCHMARK_REDIS"]
DAY = 86_400
ZONES = ["UTC", "America/New_York", "Europe/Paris", "Asia/Tokyo", "Australia/Sydney", "America/Sao_Paulo"]


def make_app(**conf):
    app = Celery("bench", broker=f"{URL}/0")
    # A deep prefetch is the fastest setting for empty tasks, for every contender.
    prefetch = int(os.environ.get("BENCHMARK_PREFETCH", "64"))
    app.conf.update(worker_prefetch_multiplier=prefetch, result_expires=None, **conf)
    if os.environ.get("BENCHMARK_RESULTS"):
        app.conf.result_backend = f"{URL}/1"
    if sentry := os.environ.get("BENCHMARK_SENTRY"):
        app.conf.task_send_sent_event = True
        start_sentry(check_ins=sentry == "check-ins")

    @app.task(name="bench.noop")
    def noop(*args):
        pass

    return app


def start_sentry(check_ins):
    """Envelopes are made, and then dropped in the process."""
    import sentry_sdk
    from sentry_sdk.integrations.celery import CeleryIntegration

    class Nowhere(sentry_sdk.Transport):
        def capture_envelope(self, envelope):
            pass

    integrations = [CeleryIntegration(monitor_beat_tasks=check_ins)]
    sentry_sdk.init(
        "http://key@127.0.0.1/1", transport=Nowhere, traces_sample_rate=1, integrations=integrations
    )


@signals.beat_init.connect
def note_start(**_):
    redis.Redis.from_url(f"{URL}/2").set("beat_init", time.time(), nx=True)


@signals.worker_ready.connect
def say_ready(**_):
    redis.Redis.from_url(f"{URL}/2").set("worker_ready", time.time())
    os.write(1, b"the worker is ready\n")


def crons(count):
    """Yield (minute, hour, day of month, weekday, zone): many expressions, none rarer than weekly."""
    chance = random.Random(1)
    for _ in range(count):
        hour = chance.randrange(24)
        hours = chance.choice([f"{hour}", f"{hour}", f"{hour % 12},{hour % 12 + 12}"])
        weekday = chance.choice(["*", "1-5", "0,6", str(chance.randrange(7))])
        yield str(chance.randrange(60)), hours, "*", weekday, chance.choice(ZONES)


def timed(action):
    began = time.perf_counter()
    action()
    return time.perf_counter() - began


def paced(rate, seconds):
    """Yield `rate` times a second."""
    began = time.time()
    for number in range(int(rate * seconds)):
        time.sleep(max(began + number / rate - time.time(), 0))
        yield number
