"""What a beat knows of a time for which Redis was away, so that the slots of that time count as missed."""

import time
from collections.abc import Mapping
from concurrent.futures import wait
from functools import partial
from typing import Any

from routines.definitions.catalog import Catalog
from routines.model.match import Match
from routines.store import Store

_RESTORING_FOR = 600_000  # Time enough after a loss of data for boot hooks to declare all that they know.


class Recovery:
    def __init__(self, store: Store, catalog: Catalog) -> None:
        self._store = store
        self._catalog = catalog
        self._worked_at = time.monotonic()
        self._has_failed = False

    def note_failure(self) -> None:
        self._has_failed = True

    def note_contact(self) -> None:
        """Call it when Redis has answered, before any slot is claimed."""
        if self._has_failed:
            self._store.outages.note(round((time.monotonic() - self._worked_at) * 1000))
        self._worked_at, self._has_failed = time.monotonic(), False

    def on_new_store(self, heartbeat: Mapping[str, Any], last_turn: int | None, *, has_peers: bool) -> None:
        """Tell the store until when the one before it was in use, if this beat or the archive knows."""
        born, settings = int(heartbeat["epoch"]), self._store.settings
        is_young = heartbeat["now"] - born < settings.lease
        known = [
            last_turn if heartbeat["was_lost"] else None,
            self._last_archived(born) if is_young else None,
        ]
        if used_until := max(filter(None, known), default=None):
            self._store.outages.note_loss(used_until)
            if has_peers:  # Another may have claimed slots while this one was cut off.
                time.sleep(max(2 * settings.heartbeat - (heartbeat["now"] - born) / 1000, 0))

    def lost_until(self, heartbeat: Mapping[str, Any]) -> int | None:
        """Return the end of the lost store's time, for as long as routines are coming back."""
        is_recent = heartbeat["now"] - int(heartbeat["epoch"]) < _RESTORING_FOR
        loss = self._store.outages.loss() if is_recent else None
        return loss.used_until if loss else None

    def _last_archived(self, born: int) -> int | None:
        if not (archive := self._store.archive):
            return None
        find = partial(archive.find, Match(ends=(0, born)), "end", 1)
        answer = self._catalog.callbacks.submit("Reading the archive", find)
        wait([answer], self._store.settings.lease / 4000)
        jobs = answer.result() if answer.done() else None
        return jobs[0]["since"] if jobs else None
