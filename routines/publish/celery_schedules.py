"""Routines' recurrences as the schedule objects that hooks on Celery's scheduler expect."""

from functools import lru_cache
from typing import Any
from zoneinfo import ZoneInfo

from celery import Celery, schedules

from routines.schedule.recurrence import Recurrence


@lru_cache(maxsize=8192)
def celery_schedule(app: Celery, recurrence: Recurrence) -> Any:
    """Return Celery's form of a recurrence, or None if it has none. Sentry makes its monitor from this."""
    if recurrence.every:
        return schedules.schedule(recurrence.every / 1000, app=app)
    if not (cron := recurrence.cron) or recurrence.is_local:
        return None
    minute, hour, day, month, weekday = cron.expression.split()
    try:
        crontab = schedules.crontab(minute, hour, weekday, day, month, app=app)
    except (ValueError, schedules.ParseException):
        return None
    crontab.tz = ZoneInfo(cron.zone)
    return crontab
