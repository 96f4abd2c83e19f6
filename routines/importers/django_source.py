"""django-celery-beat's tables as a source."""

from collections.abc import Iterator, Sequence
from datetime import UTC
from functools import partial
from typing import Any

from routines.definitions.beat_entries import beat_routine_id
from routines.definitions.catalog import Catalog
from routines.definitions.declarations import routine_declaration
from routines.definitions.planner import Declaration, Timer
from routines.definitions.registry import Source
from routines.definitions.source_rows import Row, Unread, bad_row
from routines.errors import InvalidInput
from routines.importers import django_rows
from routines.importers.django_rows import row_moment, row_pages
from routines.importers.solar import solar_event
from routines.model.batches import batched
from routines.model.names import BEAT, DJANGO_SOURCE, RESERVED_PREFIXES, derived_id
from routines.schedule.values import to_datetime
from routines.store import Store
from routines.store.timers import Stored

MIGRATED = "its rows were migrated"
RENAMED = "task-"
_EDIT_AT = "Django's admin, under Periodic tasks"
_NOTHING = Stored(None, None, None)


def add_django_source(store: Store, catalog: Catalog) -> None:
    """Its routine has no recurrence, as a beat syncs it: busy workers must not hold up an edit."""
    registry = catalog.declared
    if DJANGO_SOURCE not in registry.sources and store.settings.django_celery_beat is not False:
        tables = DjangoSource(store, catalog)
        source = Source(
            DJANGO_SOURCE, "routines", tables.rows, _EDIT_AT, tables.why_idle, owes_due_slots=False
        )
        registry.add_source(source, {})


def routine_id(name: str) -> str:
    """Return a row's name if that is an id, and otherwise an id that is made from it."""
    if name and name.isprintable() and name == name.strip() and not name.startswith(RESERVED_PREFIXES):
        return name
    readable = beat_routine_id(name[:150]).removeprefix(BEAT).partition("#")[0].strip()
    return f"{RENAMED}{readable}#{derived_id(ascii(name))[:13]}"


class DjangoSource:
    def __init__(self, store: Store, catalog: Catalog) -> None:
        self._store = store
        self._catalog = catalog

    def why_idle(self) -> str | None:
        """Return why the tables are not followed, if they are not."""
        if not django_rows.has_table():
            return "its tables do not exist"
        return MIGRATED if self.migrated_at() else None

    def migrated_at(self) -> int | None:
        """Return when the rows were migrated, unless they are to be followed all the same."""
        store = self._store
        if store.settings.django_celery_beat:
            return None
        if moment := store.following.migrated_at():
            return moment
        sources = store.sources
        if sources.owned_count(DJANGO_SOURCE, "routines") or "synced" in sources.report(DJANGO_SOURCE):
            return None
        # Release 0.1.0 left no mark, but its routines have the rows' names.
        moments: list[int] = []
        names = list(django_rows.table().values_list("name", flat=True)) if store.listing.count() else []
        for batch in batched(names, 5000):
            page = [name for name in batch if routine_id(name) == name]
            found = {name: entry.generation for name, entry in store.timers.entries(page).items()}
            owners = store.sources.owners("routines", list(found))
            moments += (generation for name, generation in found.items() if name not in owners)
        return min(moments, default=None)

    def rows(self, _: Catalog) -> Iterator[Row]:
        for page in row_pages():
            yield from self.read(page)

    def read(self, page: Sequence[Any], *, after_absence: bool = False) -> list[Row]:
        """Leave out what code declares, and what is switched off and either one-off or bad.

        `after_absence` moves timers past the runs that django-celery-beat's own scheduler has made since.
        """
        coded, broken = self._catalog.beat_schedule
        page = [
            row
            for row in page
            if (id := beat_routine_id(row.name)) not in coded
            and id not in broken
            and row.name != "celery.backend_cleanup"
        ]
        ids, now = [routine_id(row.name) for row in page], self._store.link.now()
        wanted = [id for id, row in zip(ids, page, strict=True) if after_absence or _has_one_slot(row)]
        stored = dict(zip(wanted, self._store.timers.read(wanted), strict=True))
        rows: list[Row] = []
        for id, row in zip(ids, page, strict=True):
            is_on = _is_on(row, now)
            read = partial(self._read_row, id, row, stored.get(id, _NOTHING), now, is_on)
            if is_on and not _has_one_slot(row):
                # Its runs decide only where a new timer starts.
                fields = row._replace(last_run_at=None, total_run_count=0, date_changed=None)
                rows.append(Unread(id, repr(tuple(fields)).encode(), read))
            elif (is_on or not _is_once(row)) and (isinstance(found := read(), Declaration) or is_on):
                rows.append(found)
        return rows

    def _read_row(self, id: str, row: Any, stored: Stored, now: int, is_on: bool) -> Row:
        try:
            return self.declaration(id, row, stored, now, enabled=is_on)
        except Exception as error:
            return bad_row(id, error, row.task)

    def declaration(
        self, id: str, row: Any, stored: Stored, now: int, *, enabled: bool = True
    ) -> Declaration:
        timing = django_rows.repeating_timing(row, self._catalog)
        start = row.start_time and row_moment(row.start_time)
        spec = {"id": id, "overlap": "allow", "enabled": enabled, **django_rows.message(row)}
        if _is_once(row) or not timing:
            at = self._one_slot(row, timing, stored, now)
            if row.expires and row_moment(row.expires) < at:
                spec["enabled"] = False
            declaration = routine_declaration(self._catalog, spec | {"at": at / 1000})
            # One that is switched on again runs again, whatever is kept of its old timer.
            return declaration._replace(timer=Timer(at, replaces=_is_once(row) and not stored.entry))

        if start:
            spec["start"] = start / 1000
        if row.expires:
            spec["end"] = row_moment(row.expires) / 1000
        declaration = routine_declaration(self._catalog, spec | timing)
        recurrence = declaration.definition.recurrence
        last_run = row_moment(row.last_run_at or row.date_changed)
        if start and not row.last_run_at:
            return declaration._replace(timer=Timer(start))
        if start and recurrence.every:
            # The slots count from the start here, and from each run there: take the nearest.
            timer = Timer(last_run + recurrence.every // 2 + 1)
        else:
            timer = Timer(last_run + (recurrence.every or 1))
        has_run_since = bool(row.last_run_at and stored.slot and stored.slot <= last_run <= now)
        return declaration._replace(timer=timer._replace(replaces=has_run_since))

    def _one_slot(self, row: Any, timing: dict[str, Any] | None, stored: Stored, now: int) -> int:
        """Return a one-off task's slot, or a solar one's next. A later sync gives that the one after."""
        if row.clocked__clocked_time:
            return django_rows.clocked_moment(row)
        start = row_moment(row.start_time) if row.start_time else 0
        last_run = row_moment(row.last_run_at) if row.last_run_at else 0
        after = last_run or (start - 1 if start else row_moment(row.date_changed))
        if timing:
            recurrence, _ = self._catalog.timing.read("", timing)
            slot = start if start and recurrence.every and not last_run else recurrence.after(after, after)
            if slot is None:
                raise InvalidInput("cron: it has no next slot")
            return max(slot, start)
        if not row.solar__event:
            raise InvalidInput("schedule: the row has none")
        if stored.entry and not row.one_off:
            after = now if stored.slot is None else min(stored.slot - 1, now)
        after = max(after, last_run, start - 1)
        return solar_event(row.solar__event, float(row.solar__latitude), float(row.solar__longitude), after)


def _is_once(row: Any) -> bool:
    return bool(row.one_off or row.clocked__clocked_time)


def _has_one_slot(row: Any) -> bool:
    return _is_once(row) or bool(row.solar__event)


def _is_on(row: Any, now: int) -> bool:
    has_expired = row.expires and row.expires.replace(tzinfo=row.expires.tzinfo or UTC) <= to_datetime(now)
    return bool(row.enabled and not has_expired and not (row.one_off and row.total_run_count))
