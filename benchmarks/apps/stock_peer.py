"""Celery alone: its own beat with a schedule file, a loop of apply_async, and a group."""

import json
import time
from datetime import UTC, datetime, timedelta
from pathlib import Path

import redis
from celery import group
from celery.schedules import crontab

from .common import DAY, URL, crons, make_app, timed

app = make_app()
noop = app.tasks["bench.noop"]
_WANTED = Path("stock-schedule.json")


def _schedule(count, kind):
    long_ago = datetime.now(UTC) - timedelta(days=31)
    for number, (minute, hour, day, weekday, _) in enumerate(crons(count)):
        when = (
            30 * DAY if kind == "interval" else crontab(minute, hour, day_of_month=day, day_of_week=weekday)
        )
        yield (
            f"due-{number}",
            {"task": "bench.noop", "schedule": when, "args": [number], "last_run_at": long_ago},
        )


if _WANTED.exists():
    app.conf.beat_schedule = dict(_schedule(*json.loads(_WANTED.read_text())))


def add_due(count, kind="interval"):
    _WANTED.write_text(json.dumps([count, kind]))


def send_in_a_loop(count):
    with app.producer_or_acquire() as producer:
        return timed(lambda: [noop.apply_async([number], producer=producer) for number in range(count)])


def run_group(count):
    results = redis.Redis.from_url(f"{URL}/1")
    began = time.perf_counter()
    group(noop.s(number) for number in range(count)).apply_async()
    while results.dbsize() < count:  # Quicker than the group's own join.
        time.sleep(0.02)
    return time.perf_counter() - began
