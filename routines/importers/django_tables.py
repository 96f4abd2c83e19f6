"""django-celery-beat's tables, as a migration copies them."""

from datetime import timedelta
from typing import Any

from routines.definitions.catalog import Catalog
from routines.errors import InvalidInput, RoutinesError
from routines.importers import django_rows
from routines.importers.django_rows import row_moment
from routines.importers.found import Found, Source
from routines.model.checks import error_text
from routines.model.names import DJANGO_SOURCE
from routines.store import Store

NAME = DJANGO_SOURCE


def read_django_tables(store: Store, catalog: Catalog, is_boot: bool) -> Source | None:
    """Return None unless `django_celery_beat` is an installed app that has its tables."""
    if not django_rows.is_installed():
        return None
    from django import db

    connection = db.connections[django_rows.database()]
    was_closed = connection.connection is None
    try:
        if not django_rows.has_table():
            return None
        is_followed = _is_followed(store, catalog, is_boot)
        # At boot only the rows of `beat_schedule` have anything to hand over.
        only = {"name__in": list(catalog.app.conf.beat_schedule or {})} if is_boot and is_followed else {}
        rows = [row for page in django_rows.row_pages(**only) for row in page]
    except db.Error as error:
        raise RoutinesError(f"the tables of {NAME} cannot be read: {error_text(error)}") from None
    finally:
        if was_closed:
            connection.close()
    now = store.link.now()
    entries = [_found(catalog, row, now) for row in sorted(rows, key=lambda row: row.name)]
    for found in entries if is_followed else ():
        found.needless = "its table is followed as a source"
    return Source(NAME, entries, is_followed=is_followed)


def _is_followed(store: Store, catalog: Catalog, is_boot: bool) -> bool:
    """Until a beat has begun to follow the tables, an operator may still migrate them instead."""
    source = catalog.registry.sources.get(NAME)
    if source is None or source.why_idle():
        return False
    return bool(is_boot or store.settings.django_celery_beat or "synced" in store.sources.report(NAME))


def _found(catalog: Catalog, row: Any, now: int) -> Found:
    found = Found(NAME, row.name, enabled=row.enabled)
    try:
        found.last_run = row_moment(row.last_run_at or row.date_changed)
        found.spec = django_rows.repeating_timing(row, catalog) or _clocked_timing(row)
        _add_bounds(found, row, now)
        found.spec.update(django_rows.message(row))
    except InvalidInput as error:
        found.problem = str(error)
    except (ValueError, TypeError) as error:
        found.problem = f"its row cannot be read: {error_text(error)}"
    return found


def _clocked_timing(row: Any) -> dict[str, Any]:
    if not row.clocked__clocked_time:
        raise InvalidInput("schedule: a solar row cannot be migrated; follow the tables instead")
    return {"at": django_rows.clocked_moment(row) / 1000}


def _add_bounds(found: Found, row: Any, now: int) -> None:
    spec, is_clocked = found.spec, "at" in found.spec
    if row.start_time and not is_clocked:
        start = row_moment(row.start_time)
        if start > now:
            spec["start"] = start / 1000
        if start > now or not row.last_run_at:
            found.last_run = start - (spec["every"] // timedelta(milliseconds=1) if "every" in spec else 1)
    if row.expires:
        spec["end"] = row_moment(row.expires) / 1000
        if row_moment(row.expires) <= now:
            found.needless = "it has expired"
    if row.one_off and not is_clocked:
        spec["max_runs"] = 1
    # A one-off task is disabled some time after its run, and its count is then set back.
    is_spent = row.one_off and row.enabled and row.total_run_count > 0
    if is_spent or (is_clocked and not row.enabled and spec["at"] * 1000 <= now):
        found.needless = "its one run is in the past"
