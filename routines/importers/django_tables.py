"""django-celery-beat's tables, read through its own models."""

import sys
from datetime import datetime, timedelta
from typing import Any

from routines.definitions.beat_entries import as_beat_sends, zone_of
from routines.definitions.catalog import Catalog
from routines.errors import InvalidInput, RoutinesError
from routines.importers.found import Found, Source, crontab_timing
from routines.model.checks import as_label, error_text, from_json
from routines.schedule.values import moment
from routines.store import Store

NAME = "django-celery-beat"


def read_django_tables(store: Store, catalog: Catalog) -> Source | None:
    """Return None unless `django_celery_beat` is an installed app that has its tables."""
    if "django_celery_beat.models" not in sys.modules:
        return None
    from django import db
    from django.apps import apps
    from django.conf import settings

    model = apps.get_model("django_celery_beat", "PeriodicTask")
    connection = db.connections[db.router.db_for_read(model)]
    was_closed = connection.connection is None
    try:
        if model._meta.db_table not in connection.introspection.table_names():
            return None
        rows = list(model.objects.select_related("interval", "crontab", "solar", "clocked").order_by("name"))
    except db.Error as error:
        raise RoutinesError(f"the tables of {NAME} cannot be read: {error_text(error)}") from None
    finally:
        if was_closed:
            connection.close()
    has_zones, now = getattr(settings, "DJANGO_CELERY_BEAT_TZ_AWARE", True), store.link.now()
    entries = []
    for row in rows:
        found = Found(NAME, row.name, enabled=row.enabled)
        try:
            found.last_run = _moment(row.last_run_at or row.date_changed)
            zone = str(row.crontab.timezone) if row.crontab and has_zones else zone_of(catalog.app)
            found.spec = _timing(row, zone)
            _add_bounds(found, row, now)
            found.spec.update(_message(row))
        except InvalidInput as error:
            found.problem = str(error)
        except (ValueError, TypeError) as error:
            found.problem = f"its row cannot be read: {error_text(error)}"
        entries.append(found)
    return Source(NAME, entries)


def _timing(row: Any, zone: str | None) -> dict[str, Any]:
    if row.interval:
        return {"every": timedelta(**{row.interval.period: row.interval.every})}
    if row.crontab:
        return crontab_timing(vars(row.crontab), zone)
    if row.clocked:
        return {"at": max(map(_moment, filter(None, [row.clocked.clocked_time, row.start_time]))) / 1000}
    raise InvalidInput("schedule: only an entry of beat_schedule can use solar")


def _add_bounds(found: Found, row: Any, now: int) -> None:
    spec = found.spec
    if row.start_time and not row.clocked:
        start = _moment(row.start_time)
        if start > now:
            spec["start"] = start / 1000
        if start > now or not row.last_run_at:
            found.last_run = start - (spec["every"] // timedelta(milliseconds=1) if row.interval else 1)
    if row.expires:
        spec["end"] = _moment(row.expires) / 1000
        if _moment(row.expires) <= now:
            found.needless = "it has expired"
    if row.one_off and not row.clocked:
        spec["max_runs"] = 1
    # A one-off task is disabled some time after its run, and its count is then set back.
    is_spent = row.one_off and row.enabled and row.total_run_count > 0
    if is_spent or (row.clocked and not row.enabled and spec["at"] * 1000 <= now):
        found.needless = "its one run is in the past"


def _message(row: Any) -> dict[str, Any]:
    options = {name: getattr(row, name) for name in ("queue", "exchange", "routing_key", "priority")}
    options["expires"] = row.expire_seconds or None
    # django-celery-results shows this header.
    options["headers"] = {**from_json(row.headers or "{}"), "periodic_task_name": row.name}
    return {
        "task": row.task,
        "args": from_json(row.args or "[]"),
        "kwargs": from_json(row.kwargs or "{}"),
        "options": as_beat_sends({name: value for name, value in options.items() if value not in (None, "")}),
        "label": as_label(row.description),
    }


def _moment(value: datetime) -> int:
    return moment("time", value, "UTC")  # django-celery-beat reads a naive time as UTC too.
