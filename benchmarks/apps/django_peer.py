"""django-celery-beat on SQLite with syncing off, which spares it a database's round trips."""

from datetime import UTC, datetime, timedelta

import django
import redis
from django.conf import settings
from django.core.management import call_command

from .common import DAY, URL, make_app, paced, timed

_DATABASE = {"ENGINE": "django.db.backends.sqlite3", "NAME": "beat.sqlite3"}
_OPTIONS = {"init_command": "PRAGMA synchronous=OFF", "transaction_mode": "IMMEDIATE", "timeout": 60}
settings.configure(
    INSTALLED_APPS=["django_celery_beat"],
    DATABASES={"default": {**_DATABASE, "OPTIONS": _OPTIONS}},
    USE_TZ=True,
    TIME_ZONE="UTC",
)
django.setup()

from django_celery_beat.models import IntervalSchedule, PeriodicTask  # noqa: E402

app = make_app(beat_scheduler="django_celery_beat.schedulers:DatabaseScheduler")


def _task(name, number, **fields):
    return PeriodicTask(name=f"{name}-{number}", task="bench.noop", args=f"[{number}]", **fields)


def _interval(seconds):
    call_command("migrate", verbosity=0)
    return IntervalSchedule.objects.get_or_create(every=seconds, period="seconds")[0]


def add_due(count, kind="interval"):
    """Intervals only: it loads no cron task whose hour is not near, so it never sees an overdue one."""
    interval, long_ago = _interval(30 * DAY), datetime.now(UTC) - timedelta(days=31)
    PeriodicTask.objects.bulk_create(
        _task("due", n, interval=interval, last_run_at=long_ago) for n in range(count)
    )


def add_edited():
    interval = _interval(30 * DAY)
    PeriodicTask.objects.bulk_create(_task("edited", n, interval=interval) for n in range(100))


def edit(rate, seconds):
    redis.Redis.from_url(f"{URL}/2").set("editing", 1)
    for number in paced(rate, seconds):
        task = PeriodicTask.objects.get(name=f"edited-{number % 100}")
        task.args = f"[{number}]"
        task.save()


def declare(count):
    interval = _interval(DAY)
    tasks = (_task("idle", number, interval=interval) for number in range(count))
    upsert = {
        "update_conflicts": True,
        "unique_fields": ["name"],
        "update_fields": ["task", "args", "interval"],
    }
    return timed(lambda: PeriodicTask.objects.bulk_create(tasks, **upsert))


def declare_singly(count):
    interval = _interval(DAY)
    return timed(lambda: [_task("idle", number, interval=interval).save() for number in range(count)])
