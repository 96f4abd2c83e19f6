"""django-celery-beat's rows, read through its own models, and their fields as `rt.register` takes them."""

import sys
from collections.abc import Iterator
from datetime import datetime, timedelta
from functools import lru_cache
from typing import Any

from routines.definitions.beat_entries import as_beat_sends, zone_of
from routines.definitions.catalog import Catalog
from routines.errors import InvalidInput
from routines.importers.found import CRONTAB_FIELDS, crontab_timing
from routines.model.checks import as_label, from_json
from routines.schedule.values import moment

PAGE = 900  # Old versions of SQLite take 999 parameters.
_ROUTING = ("queue", "exchange", "routing_key", "priority")
_CRONTAB = tuple(f"crontab__{name}" for name in CRONTAB_FIELDS)
_FIELDS = (
    *("id", "name", "task", "args", "kwargs", "headers", "description", "enabled", "one_off", *_ROUTING),
    *("start_time", "expires", "expire_seconds", "last_run_at", "total_run_count", "date_changed"),
    *("interval__every", "interval__period", *_CRONTAB, "zone", "clocked__clocked_time"),
    *("solar__event", "solar__latitude", "solar__longitude"),
)


def is_installed() -> bool:
    return "django_celery_beat.models" in sys.modules


def model(name: str = "PeriodicTask") -> Any:
    from django.apps import apps

    return apps.get_model("django_celery_beat", name)


def database() -> str:
    """Return the alias of the primary. A replica that lags would undo edits."""
    from django.db import router

    return str(router.db_for_write(model()))


def table(name: str = "PeriodicTask") -> Any:
    return model(name).objects.using(database()).order_by()


def has_table() -> bool:
    from django.db import connections

    return model()._meta.db_table in connections[database()].introspection.table_names()


def row_pages(*filters: Any, **lookups: Any) -> Iterator[list[Any]]:
    """Yield named tuples, by a query a page: a cursor would hold SQLite's lock, and fail under PgBouncer."""
    from django.db.models import CharField, ExpressionWrapper, F

    # As text, so that a zone that this host lacks spoils one row rather than the query.
    zone = ExpressionWrapper(F("crontab__timezone"), output_field=CharField())
    rows = table().filter(*filters, **lookups).annotate(zone=zone).order_by("id")
    rows = rest = rows.values_list(*_FIELDS, named=True)
    while page := list(rest[:PAGE]):
        yield page
        if len(page) < PAGE:
            return
        rest = rows.filter(id__gt=page[-1].id)


def repeating_timing(row: Any, catalog: Catalog) -> dict[str, Any] | None:
    """Return the timing of an interval or a crontab."""
    from django.conf import settings

    if row.interval__period:
        return {"every": timedelta(**{row.interval__period: row.interval__every})}
    if row.zone is None:
        return None
    zone = row.zone if getattr(settings, "DJANGO_CELERY_BEAT_TZ_AWARE", True) else zone_of(catalog.app)
    timing = dict(_crontab_timing(zone, *(getattr(row, name) for name in _CRONTAB)))
    if (deadline := catalog.app.conf.beat_cron_starting_deadline) is not None:
        timing["missed_window"] = max(deadline, 1)
    return timing


def clocked_moment(row: Any) -> int:
    return max(map(row_moment, filter(None, [row.clocked__clocked_time, row.start_time])))


def message(row: Any) -> dict[str, Any]:
    options = {name: value for name in _ROUTING if (value := getattr(row, name)) not in (None, "")}
    if row.expire_seconds:
        options["expires"] = row.expire_seconds
    # django-celery-results shows this header.
    options["headers"] = {**_json("headers", row.headers, {}), "periodic_task_name": row.name}
    return {
        "task": row.task,
        "args": _json("args", row.args, []),
        "kwargs": _json("kwargs", row.kwargs, {}),
        "options": as_beat_sends(options),
        "label": as_label(row.description),
    }


def row_moment(value: datetime) -> int:
    return moment("time", value, "UTC")  # django-celery-beat reads a naive time as UTC too.


def _json(field: str, text: str | None, empty: Any) -> Any:
    try:
        value = from_json(text) if text and text not in ("[]", "{}") else None
    except ValueError as error:
        hint = "; JSON takes double quotes" if "'" in str(text) else ""
        raise InvalidInput(f"{field}: is not JSON: {error}{hint}") from None
    if value and not isinstance(value, type(empty)):
        raise InvalidInput(f"{field}: must be a JSON {'array' if empty == [] else 'object'}")
    return value or empty


@lru_cache(maxsize=8192)
def _crontab_timing(zone: str | None, *fields: str) -> dict[str, Any]:
    return crontab_timing(dict(zip(CRONTAB_FIELDS, fields, strict=True)), zone)
