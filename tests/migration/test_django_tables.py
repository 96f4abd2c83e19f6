"""Moving in from tables that django-celery-beat itself wrote."""

import json
import subprocess
import sys
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

from tests.harness import clean_environment, wait_until

SITE = """
import os
os.environ["DJANGO_SETTINGS_MODULE"] = "site_settings"
from celery import Celery
from routines import Routines

app = Celery("shop")
app.config_from_object("django.conf:settings", namespace="CELERY")
rt = Routines(app)
rt.allow("shop.report")
"""
SETTINGS = """
INSTALLED_APPS = ["django_celery_beat"]
DATABASES = {{"default": {{"ENGINE": "django.db.backends.sqlite3", "NAME": "site.db"}}}}
TIME_ZONE = "Europe/Paris"
CELERY_BROKER_URL = {url!r}
CELERY_ROUTINES_DJANGO_CELERY_BEAT = False
CELERY_BEAT_SCHEDULER = "django_celery_beat.schedulers:DatabaseScheduler"
CELERY_BEAT_SCHEDULE = {{name: {{"task": "shop.report", "schedule": 86400}} for name in ("coded", "stopped")}}
"""
FILL = """
import sys, django, shop
from datetime import datetime, timedelta
django.setup()
from django.core.management import call_command
call_command("migrate", verbosity=0)
from django_celery_beat.models import *
from django_celery_beat.schedulers import DatabaseScheduler

now, hour = datetime.fromisoformat(sys.argv[1]), timedelta(hours=1)
DatabaseScheduler(shop.app).close()
PeriodicTask.objects.filter(name="coded").update(last_run_at=now - 3 * hour)
PeriodicTask.objects.filter(name="stopped").update(enabled=False)

def add(name, task="shop.report", **fields):
    PeriodicTask.objects.create(name=name, task=task, **fields)

daily = IntervalSchedule.objects.create(every=1, period="days")
add("daily", interval=daily, last_run_at=now - 5 * hour, args="[1]", kwargs='{"a": 2}', queue="mail",
    priority=3, headers='{"tenant": "ada"}', expire_seconds=60, description="The daily\\nreport")
add("overdue", interval=daily, last_run_at=now - 25 * hour)
add("saturday", crontab=CrontabSchedule.objects.create(
    minute="0", hour="22", day_of_month="1-7", day_of_week="sat", timezone="Asia/Tokyo"))
add("once", clocked=ClockedSchedule.objects.create(clocked_time=now + hour), one_off=True)
add("held", clocked=ClockedSchedule.objects.create(clocked_time=now), one_off=True, start_time=now + 2 * hour)
add("done", clocked=ClockedSchedule.objects.create(clocked_time=now - hour), one_off=True, enabled=False)
add("later", interval=daily, start_time=now + 50 * hour, expires=now + 500 * hour, one_off=True)
add("expired", interval=daily, expires=now - hour)
add("off", interval=daily, enabled=False)
add("sunrise", solar=SolarSchedule.objects.create(event="sunrise", latitude=1, longitude=1))
add("denied", "shop.other", interval=daily)
add("garbled", interval=daily, args="[1")
"""
NOW = datetime.now(UTC).replace(microsecond=0)
HOUR = timedelta(hours=1)


def test_moving_from_django_celery_beat_and_back(project):
    rt = project.rt
    project.write(SITE, prelude=False)
    (project.folder / "site_settings.py").write_text(SETTINGS.format(url=project.broker_url))
    fill = [sys.executable, "-c", FILL, NOW.isoformat()]
    subprocess.run(fill, cwd=project.folder, env=clean_environment(), check=True)
    tables = (project.folder / "site.db").read_bytes()

    beat = project.beat()
    beat.wait_for_log("10 entries of the previous scheduler have not been carried over")
    assert (rt.get("beat-coded").next_run, rt.get("beat-stopped").status) == (NOW + 21 * HOUR, "paused")

    result = project.cli("flows", "migrate-routines", "--apply", "--json")
    assert {move["name"]: move["outcome"] for move in json.loads(result.stdout)["moves"]} == {
        **dict.fromkeys(["daily", "overdue", "saturday", "once", "held", "later", "off"], "created"),
        **dict.fromkeys(["coded", "stopped", "celery.backend_cleanup"], "unchanged"),
        **dict.fromkeys(["done", "expired"], "skipped"),
        **dict.fromkeys(["sunrise", "denied", "garbled"], "left"),
    }
    daily = rt.get("daily")
    assert (daily.next_run, daily.args, daily.kwargs) == (NOW + 19 * HOUR, [1], {"a": 2})
    headers = {"tenant": "ada", "periodic_task_name": "daily", "celery_beat_task": True}
    assert daily.options == {"queue": "mail", "priority": 3, "expires": 60, "headers": headers}
    assert (daily.label, rt.get("off").status) == ("The daily report", "paused")
    assert [(rt.get(id).next_run - NOW) / HOUR for id in ("once", "held", "later")] == [1, 2, 50]
    saturday = rt.get("saturday").next_run.astimezone(ZoneInfo("Asia/Tokyo"))
    assert (saturday.hour, saturday.weekday(), saturday.day <= 7) == (22, 5, True)
    wait_until(lambda: rt.jobs.list(routine="overdue", state="queued").items)
    assert (project.folder / "site.db").read_bytes() == tables

    beat.kill()
    project.beat("-S", "django").wait_for_log("Sending due task overdue")
