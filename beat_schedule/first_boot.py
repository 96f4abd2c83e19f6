"""What one beat does once for all: adopt the previous scheduler's timers, and end legacy chains."""

import threading
import time
from functools import partial

from routines import RoutinesError
from routines.definitions.catalog import Catalog
from routines.definitions.planner import Planner
from routines.model.actor import acting_as
from routines.signals import logger
from routines.store import Store

_TIMERS = "timers"
_LEGACY = "legacy:"
_LONGEST_PAUSE = 300


class FirstBoot:
    """It works beside the ticks, since a source that hangs or fails must not hold up a slot."""

    def __init__(
        self, store: Store, catalog: Catalog, planner: Planner, beat_id: str, schedule_file: str | None
    ) -> None:
        self._store = store
        self._catalog = catalog
        self._planner = planner
        self._schedule_file = schedule_file
        self._take_turn = partial(self._store.moving.take_turn, beat_id, store.settings.lease)
        self._steps = [_TIMERS, *(_LEGACY + task for task in catalog.registry.legacy)]
        self._pending: list[str] | None = None
        self._has_tried = threading.Event()

    def on_new_store(self, *, was_lost: bool) -> None:
        """Call it before declaring, so that timers are usually made with their old phase at once."""
        if self._pending is None:
            # A store that lost its data had its first boot, and the old timers have gone stale since.
            self._pending = self._store.moving.unmarked(
                [c for c in self._steps if not (was_lost and c == _TIMERS)]
            )
            if self._pending:
                threading.Thread(target=self._run, name="first-boot", daemon=True).start()
                self._has_tried.wait(self._store.settings.lease / 4000)
        elif done := [step for step in self._steps if step not in self._pending]:
            self._store.moving.mark(done)  # Redis lost the markers.

    def _run(self) -> None:
        pause = heartbeat = self._store.settings.heartbeat
        while self._pending:
            try:
                with acting_as("first boot"):
                    has_turn = self._take_turn()
                    self._pending = self._store.moving.unmarked(self._pending)
                    if has_turn:
                        self._work(self._pending)
                        self._pending = []
            except Exception as error:
                pause = min(pause * 2, _LONGEST_PAUSE)
                logger.error(
                    "Moving in from the previous scheduler failed, and will be tried again in %g s: %s",
                    pause,
                    error,
                    exc_info=not isinstance(error, RoutinesError),
                )
                self._has_tried.set()
                time.sleep(pause)
            else:
                time.sleep(heartbeat / 10 if self._pending else 0)
        self._has_tried.set()

    def _work(self, steps: list[str]) -> None:
        from routines.importers.migrate import adopt_timers

        try:
            if _TIMERS in steps:
                adopt_timers(self._store, self._catalog, self._planner, self._schedule_file)
                self._store.moving.mark([_TIMERS])
        finally:  # A source that cannot be read is no reason to leave chains running.
            self._has_tried.set()
            self._end_chains([step for step in steps if step != _TIMERS])

    def _end_chains(self, steps: list[str]) -> None:
        from routines.importers.legacy import cancel_chains

        tasks = [step.removeprefix(_LEGACY) for step in steps]
        for move in cancel_chains(
            self._store, self._catalog, tasks, dry_run=False, keep_alive=self._take_turn
        ):
            logger.warning("Legacy chain of %s %s: %s", move.name, move.outcome, move.reason)
        if steps:
            self._store.moving.mark(steps)
