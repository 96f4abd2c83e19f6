"""Keeps the store and django-celery-beat's tables in step. One beat at a time does, beside its ticks."""

from collections.abc import Iterator
from contextlib import suppress

from routines.definitions.beat_entries import beat_routine_id
from routines.definitions.catalog import Catalog
from routines.definitions.pausing import set_pause
from routines.definitions.source_rows import Row
from routines.definitions.sync import MOST_PROBLEMS, Sync, is_frozen
from routines.errors import StoreUnavailable
from routines.importers.django_edits import Edits, last_change
from routines.importers.django_rows import row_moment, table
from routines.importers.django_runs import switch_off_ended, write_runs
from routines.importers.django_source import MIGRATED, DjangoSource, routine_id
from routines.model.actor import acting_as
from routines.model.names import DJANGO_SOURCE
from routines.store import Store
from routines.store.listing import pause_scope
from routines.store.sources import Report, SyncSuperseded

FULL_SYNC_EVERY = 45_000  # So that a bulk update, which leaves no trace, applies within a minute.
_IDLE_LOOK_EVERY = 5_000
_DISABLED = f"disabled in {DJANGO_SOURCE}"


class DjangoFollower:
    def __init__(self, store: Store, catalog: Catalog, beat_id: str) -> None:
        self._store = store
        self._catalog = catalog
        self._beat_id = beat_id
        self._source = catalog.registry.sources[DJANGO_SOURCE]
        self._tables = DjangoSource(store, catalog)
        self._latest: tuple[Sync, Edits] | None = None
        self._next_full_sync = 0
        self._was_absent = True
        self._migrated_at: int | None = None

    def step(self) -> None:
        """Write back the runs, and then apply the edits. Raises the database's errors."""
        latest, self._latest = self._latest, None  # Whatever goes wrong, the next step reads everything.
        with suppress(StoreUnavailable, SyncSuperseded), acting_as(f"source {DJANGO_SOURCE}"):
            if not self._take_turn():
                self._was_absent = True
                return
            ended: list[str] = []
            try:
                ended = write_runs(self._store, self._catalog) if latest or self._may_write() else []
            finally:  # A table that cannot be written can still be followed.
                if not is_frozen(self._store, DJANGO_SOURCE):
                    self._follow(latest, ended)

    def leave(self) -> None:
        """Write back the last runs, so that going back repeats none."""
        with suppress(StoreUnavailable):
            if self._take_turn():
                if self._may_write():
                    write_runs(self._store, self._catalog)
                self._take_turn(length=1)

    def _may_write(self) -> bool:
        return self._store.following.migrated_at() is None and "idle" not in self._store.sources.report(
            DJANGO_SOURCE
        )

    def _take_turn(self, length: int | None = None) -> bool:
        length = length or self._store.settings.lease
        return self._store.moving.take_turn(self._beat_id, length, key=f"turn:{DJANGO_SOURCE}")

    def _follow(self, latest: tuple[Sync, Edits] | None, ended: list[str]) -> None:
        store, now = self._store, self._store.link.now()
        is_due = (
            not 0 < self._next_full_sync - now <= FULL_SYNC_EVERY or DJANGO_SOURCE in store.sources.requests()
        )
        try:
            if latest and not is_due and self._apply_edits(*latest, ended):
                self._latest = latest
            elif is_due or "idle" not in store.sources.report(DJANGO_SOURCE):
                self._sync_all(now)
        except (StoreUnavailable, SyncSuperseded):
            raise
        except Exception as error:
            sync = Sync(store, self._catalog, self._source)
            sync.begin()
            sync.fail(error)
            raise

    def _apply_edits(self, sync: Sync, edits: Edits, ended: list[str]) -> bool:
        """Return False if only reading everything can tell what has changed."""
        if ended:
            sync.amend([], ended)
        if not edits.has_any():
            return True
        if (found := edits.read()) is None:
            return False
        page, names = found
        rows = self._tables.read(page)
        ids = {routine_id(name) for name in (*names, *(row.name for row in page))}
        sync.amend(rows, sorted(ids.difference(row[0] for row in rows)))
        self._follow_switches()
        return True

    def _sync_all(self, now: int) -> None:
        sync = Sync(self._store, self._catalog, self._source, thorough=self._was_absent)
        if self._migrated_at and self._store.following.migrated_at() is None:
            self._store.following.note_migration(self._migrated_at)  # Redis has lost its data.
        if reason := self._tables.why_idle():
            sync.begin()
            sync.end({"idle": reason, **(self._edits_since_migration() if reason == MIGRATED else {})})
            self._next_full_sync = now + _IDLE_LOOK_EVERY
            return
        self._store.following.note_migration(None)
        self._next_full_sync, edits = now + FULL_SYNC_EVERY, Edits()

        def rows() -> Iterator[Row]:
            for page in edits.every_page():
                self._take_turn()
                yield from self._tables.read(page, after_absence=self._was_absent)

        sync.run(rows)
        self._latest, self._was_absent = (sync, edits), False
        self._follow_switches()
        switch_off_ended(now)

    def _follow_switches(self) -> None:
        """Code owns an entry of `beat_schedule`, but the admin can still switch its row off and on."""
        store, coded = self._store, self._catalog.beat_schedule[0]
        names = [
            name for name in self._catalog.app.conf.beat_schedule or {} if beat_routine_id(name) in coded
        ]
        off = set(table().filter(name__in=names, enabled=False).values_list("name", flat=True))
        pauses = store.listing.pauses([pause_scope(beat_routine_id(name)) for name in names])
        for name in names:
            pause = pauses.get(pause_scope(id := beat_routine_id(name)))
            if name in off and not pause:
                set_pause(store, routine=id, paused=True, note=_DISABLED)
            elif name not in off and pause and pause.get("note") == _DISABLED:
                set_pause(store, routine=id, paused=False)

    def _edits_since_migration(self) -> Report:
        self._migrated_at = migrated_at = self._tables.migrated_at() or 0
        self._store.following.note_migration(migrated_at)
        if not (changed := last_change()) or row_moment(changed) <= migrated_at:
            return {}
        latest = table().order_by("-date_changed").values_list("name", "date_changed")[:MOST_PROBLEMS]
        names = [name for name, saved_at in latest if row_moment(saved_at) > migrated_at]
        problems = dict.fromkeys(names or ["a row or schedule"], "edited since, to no effect")
        return {"bad": len(problems), "problems": problems}
