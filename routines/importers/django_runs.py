"""Writes to django-celery-beat's table what its own scheduler would: runs, and tasks that have ended."""

from collections import defaultdict
from collections.abc import Mapping
from datetime import datetime

from routines.definitions.beat_entries import beat_routine_id
from routines.definitions.catalog import Catalog
from routines.definitions.declarations import read_options
from routines.errors import InvalidInput
from routines.importers.django_rows import PAGE, database, row_pages, table
from routines.importers.django_source import RENAMED, DjangoSource
from routines.model.batches import batched
from routines.model.entry import entry_or_none
from routines.model.names import BEAT
from routines.schedule.values import to_datetime
from routines.store import Store
from routines.store.following import Tally


def write_runs(store: Store, catalog: Catalog) -> list[str]:
    """Return the routines of the one-off tasks that have ended.

    Queries send no signal and leave `date_changed` alone, so none of this counts as an edit.
    """
    from django.db import transaction

    ended: list[str] = []
    for tallies in store.following.tallies():
        for page in map(dict, batched(tallies.items(), PAGE)):
            names = _names(store, catalog, list(page))
            one_offs = _one_offs(store, catalog, names, page)
            with transaction.atomic(database()):
                _count({name: page[id] for name, id in names.items() if name not in one_offs})
                for name, saved_at in one_offs.items():
                    last_run, row = _time(page[names[name]].last), table().filter(name=name)
                    # A count would keep it from running when it is switched on again.
                    if saved_at and row.filter(date_changed=saved_at).update(
                        enabled=False, total_run_count=0
                    ):
                        ended.append(names[name])
                    row.update(last_run_at=last_run)
            store.following.settle([(id, tally.runs) for id, tally in page.items()])
    return ended


def switch_off_ended(now: int) -> None:
    """Disable the tasks that have expired, and the one-off ones that the old scheduler left counted."""
    for rows, changes in (
        (table().filter(enabled=True, expires__lte=_time(now)), {}),
        (table().filter(enabled=True, one_off=True, total_run_count__gt=0), {"total_run_count": 0}),
    ):
        if rows.exists():
            rows.update(enabled=False, **changes)


def _names(store: Store, catalog: Catalog, ids: list[str]) -> dict[str, str]:
    """Return the routines' ids by the names of their rows."""
    coded = {beat_routine_id(name): str(name) for name in catalog.app.conf.beat_schedule or {}}
    names = {coded.get(id, id): id for id in ids if id in coded or not id.startswith(BEAT)}
    renamed = [id for id in ids if id.startswith(RENAMED) and "#" in id]
    for id, entry in store.timers.entries(renamed).items():
        headers = read_options(entry.definition.options).get("headers", {})
        names[headers.get("periodic_task_name", id)] = names.pop(id)
    return names


def _one_offs(
    store: Store, catalog: Catalog, names: Mapping[str, str], tallies: Mapping[str, Tally]
) -> dict[str, datetime | None]:
    """Return when each one-off task was last saved, or None if it has had a new time since its run."""
    rows = [row for page in row_pages(name__in=list(names), one_off=True) for row in page]
    source, found = DjangoSource(store, catalog), {}
    for row, stored in zip(rows, store.timers.read([names[row.name] for row in rows]), strict=True):
        id, entry = names[row.name], entry_or_none(stored.entry)
        try:
            slot = source.declaration(id, row, stored, tallies[id].last).definition.recurrence.at
        except (InvalidInput, ValueError, TypeError):
            slot = None
        has_run = (
            entry and entry.generation == tallies[id].generation and entry.definition.recurrence.at == slot
        )
        found[row.name] = row.date_changed if has_run else None
    return found


def _count(tallies: Mapping[str, Tally]) -> None:
    from django.db.models import F

    # Rows that ran within one second share a query.
    groups: dict[tuple[int, int], list[str]] = defaultdict(list)
    for name, tally in tallies.items():
        groups[tally.runs, tally.last // 1000].append(name)
    for (runs, _), names in groups.items():
        last_run = _time(max(tallies[name].last for name in names))
        table().filter(name__in=names).update(
            last_run_at=last_run, total_run_count=F("total_run_count") + runs
        )


def _time(moment: int) -> datetime:
    from django.conf import settings

    return to_datetime(moment) if settings.USE_TZ else to_datetime(moment).replace(tzinfo=None)
