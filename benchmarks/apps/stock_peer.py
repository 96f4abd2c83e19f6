"""Celery alone: its own beat with a schedule file, and a loop of apply_async."""

import json
from datetime import UTC, datetime, timedelta
from pathlib import Path

from celery.schedules import crontab

from .common import DAY, crons, make_app, timed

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
