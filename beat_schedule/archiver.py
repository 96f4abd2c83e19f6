"""Copies ended jobs to the archive, from a thread beside a beat's ticks."""

import threading
import time
from collections.abc import Iterator
from contextlib import suppress

from routines.errors import ArchiveUnavailable, StoreUnavailable
from routines.signals import logger
from routines.store import Store
from routines.store.copying import PAGE
from routines.store.link import StoreFull

_TURN = "turn:archive"


class Archiver:
    def __init__(self, store: Store, beat_id: str) -> None:
        self._store = store
        self._beat_id = beat_id
        self._stopped = threading.Event()
        self._birth: str | None = None
        self._next_expiry = 0.0
        self.error: str | None = None

    def start(self) -> None:
        if self._store.archive:
            threading.Thread(target=self._run, name="routines-archive", daemon=True).start()

    def stop(self) -> None:
        self._stopped.set()

    def mark(self) -> Iterator[None]:
        """Keep Redis marking jobs for as long as a beat has an archive. It needs no database."""
        store = self._store
        if store.archive:
            # The first page is not put off, as retention must know of the archive before it deletes.
            return self._mark_rest() if store.copying.open(self._birth) else iter(())
        if store.copying.status().is_open:
            beats = store.roster.live(store.roster.beats())
            if not any(beat.get("archives") for beat in beats.values()):
                store.copying.close()
        return iter(())

    def _mark_rest(self) -> Iterator[None]:
        while self._store.copying.open(self._birth):
            yield

    def _run(self) -> None:
        has_more = False
        while not self._stopped.wait(0 if has_more else self._store.settings.heartbeat):
            has_more = False
            try:
                has_more = self._work()
            except ArchiveUnavailable as error:
                self._report(str(error))
            except StoreUnavailable:
                pass  # The tick reports that.
            except Exception as error:
                self._report(f"copying failed with {type(error).__name__}", has_traceback=True)

    def _work(self) -> bool:
        """Do a page of what is to be done, and return whether there is more."""
        store, archive = self._store, self._store.archive
        # A beat that cannot reach the database leaves the turn to others, and tries without it.
        if not archive or not (self.error or self._has_turn()):
            return False
        if store.predecessors.are_waiting():
            store.predecessors.set_aside_in(archive)
            return True
        is_due = time.monotonic() >= self._next_expiry
        if not (is_due or self.error or store.copying.status().waiting):
            return False
        copied, self._birth = store.copying.copy(archive)
        if is_due and store.copying.expire(archive) < PAGE:
            self._next_expiry, is_due = time.monotonic() + store.settings.retention_every / 1000, False
        if self.error:
            logger.warning("The archive is being written again")
            self.error = None
        return copied == PAGE or is_due

    def _has_turn(self) -> bool:
        """The turn only spares work: two beats may copy at once."""
        with suppress(StoreFull):
            return self._store.moving.take_turn(self._beat_id, self._store.settings.lease, key=_TURN)
        return True

    def _report(self, problem: str, *, has_traceback: bool = False) -> None:
        if not self.error:
            logger.error(
                "Jobs are not being archived, and wait in Redis: %s", problem, exc_info=has_traceback
            )
        self.error = problem
