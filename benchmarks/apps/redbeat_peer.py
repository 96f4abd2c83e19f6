"""RedBeat with its lock off, which is its fastest setting."""

import random
from datetime import UTC, datetime, timedelta

from celery.schedules import crontab, schedule
from redbeat import RedBeatSchedulerEntry
from redbeat.schedulers import get_redis

from .common import DAY, URL, crons, make_app, paced, timed

app = make_app(beat_scheduler="redbeat.RedBeatScheduler", redbeat_redis_url=f"{URL}/0", redbeat_lock_key=None)


def entry(name, number, when, last_run=None):
    last_run = last_run or datetime.now(UTC)
    when = when if isinstance(when, crontab) else schedule(when, app=app)
    return RedBeatSchedulerEntry(
        f"{name}-{number}", "bench.noop", when, args=[number], last_run_at=last_run, app=app
    )


def add_due(count, kind="interval"):
    long_ago = datetime.now(UTC) - timedelta(days=31)
    # RedBeat has no zone for each entry, so all its expressions are in UTC.
    for number, (minute, hour, day, weekday, _) in enumerate(crons(count)):
        when = (
            30 * DAY
            if "cron" not in kind
            else crontab(minute, hour, day_of_month=day, day_of_week=weekday, app=app)
        )
        entry("due", number, when, long_ago).save()


def add_idle(count):
    """Copy one real entry, as saving a million takes minutes."""
    first, client = entry("idle", 0, 30 * DAY).save(), get_redis(app)
    fields, index = client.hgetall(first.key), app.redbeat_conf.schedule_key
    pipe, score = client.pipeline(transaction=False), first.score
    for number in range(1, count):
        key = f"{first.key[:-1]}{number}"
        pipe.hset(
            key, mapping={name: text.replace("idle-0", f"idle-{number}") for name, text in fields.items()}
        )
        pipe.zadd(index, {key: score})
        if number % 5000 == 0:
            pipe.execute()
    pipe.execute()


add_flows = add_idle


def declare(count):
    return timed(lambda: [entry("idle", number, DAY).save() for number in range(count)])


declare_singly = declare


def add_steady(count, first, gap):
    for number in range(count):
        entry("steady", number, 200, datetime.fromtimestamp(first + number * gap - 200, UTC)).save()


def edit(rate, seconds, count):
    for number in paced(rate, seconds):
        changed = entry("idle", random.randrange(count), 30 * DAY)
        changed.args = [number]
        changed.save()
