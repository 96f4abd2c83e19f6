"""What Celery's beat service sees: a scheduler whose tick never raises and does its own waiting."""

import time
from collections.abc import Mapping
from contextlib import suppress
from types import MappingProxyType
from typing import Any

from billiard import current_process
from celery import Celery
from celery.beat import ScheduleEntry, Scheduler, SchedulingError

from routines import Routines, RoutinesError
from routines.celery_internals.configuring import override_setting
from routines.celery_internals.startup import check_beat, exit_on_mistake
from routines.definitions.beat_entries import CELERY_FIELDS, beat_routine_id
from routines.model.names import HEADER
from routines.publish.hooks import is_from
from routines.signals import logger
from routines.store.link import StoreNotUpgraded

from .beat import Beat

_PAUSE_AFTER_ERROR = 0.5
_REMINDER = 60


class RoutinesScheduler(Scheduler):  # type: ignore[misc]
    lock_key = None  # RedBeat asks every scheduler for this, in any project that still imports it.

    def __init__(self, app: Celery, *args: Any, **kwargs: Any) -> None:
        self._schedule_file: str | None = kwargs.get("schedule_filename")
        if current_process().name == "Beat":
            app.loader.init_worker()  # Where `worker -B` spawns its beat, Celery imports no task modules.
        self.routines: Routines = getattr(app, "routines", None) or Routines(app)
        self._beat: Beat | None = None
        self._trouble: tuple[str, float] | None = None
        self._send_error: BaseException | None = None
        super().__init__(app, *args, **kwargs)

    @property
    def info(self) -> str:
        with exit_on_mistake("beat"):
            address = self.routines.store.link.address
        return f"    . store -> {address.name}, namespace {address.namespace}"

    @property
    def schedule(self) -> Mapping[str, Any]:
        """The entries, for code that inspects them. It is read-only: `add` makes a change."""
        entries = (self.app.conf.beat_schedule or {}).items()
        usable = self.routines.catalog.beat_schedule[0]
        return MappingProxyType(
            {
                name: self._stock_entry(name, given)
                for name, given in entries
                if beat_routine_id(name) in usable
            }
        )

    def setup_schedule(self) -> None:
        """Read the code, so that a mistake in it ends the process. The store is left to the ticks."""
        check_beat(self.app)
        self.routines.sender.scheduler = self
        with exit_on_mistake("beat"):
            self.routines.sender.check_settings()
            self._beat = Beat(self.routines, self._schedule_file)

    def add(self, **entry: Any) -> Any:
        """Add an entry at run time, as handlers of `beat_init` do with the stock scheduler."""
        self.update_from_dict({entry["name"]: entry})
        return self._stock_entry(entry["name"], entry)

    def update_from_dict(self, dict_: dict[str, Any]) -> None:
        override_setting(self.app, "beat_schedule", {**(self.app.conf.beat_schedule or {}), **dict_})
        self.routines.catalog.forget_beat_schedule()
        if self._beat:
            self._beat.reload_code()

    def runs_only(self, packages: tuple[str, ...]) -> bool:
        """Say whether `apply_entry` and `apply_async` are as this class has them, or these packages'."""
        is_own = type(self).apply_async is RoutinesScheduler.apply_async
        return is_own and is_from(packages, self.apply_entry, Scheduler.apply_async)

    def send_entry(self, entry: ScheduleEntry, producer: Any) -> None:
        """Pass an entry through `apply_entry`, and raise what that would swallow."""
        self._send_error = None
        self.apply_entry(entry, producer=producer)
        if error := self._send_error:
            raise error

    def apply_async(
        self, entry: ScheduleEntry, producer: Any = None, advance: bool = True, **kwargs: Any
    ) -> Any:
        """Send an entry's task. Timers are in the store, so there is never an entry to advance."""
        try:
            return super().apply_async(entry, producer=producer, advance=False, **kwargs)
        except SchedulingError as error:
            self._send_error = error.__context__ or error
            if HEADER not in entry.options.get("headers", ()):  # It is the application's own call.
                raise

    def tick(self, *args: Any, **kwargs: Any) -> float:
        if self._beat is None:
            self._beat = Beat(self.routines, self._schedule_file)
        try:
            self._beat.tick()
        except Exception as error:
            self._report(error)
            return _PAUSE_AFTER_ERROR
        if self._trouble:
            logger.warning("The beat is ticking again")
            self._trouble = None
        return 0

    def close(self) -> None:
        # A signal calls this in the middle of a tick. Every step is atomic, so there is nothing to finish.
        beat, self._beat = self._beat, None
        if beat:
            with suppress(RoutinesError):
                beat.leave()

    def _stock_entry(self, name: str, given: Any) -> Any:
        fields = {field: value for field, value in dict(given).items() if field in CELERY_FIELDS}
        return self.Entry(**fields | {"name": name, "app": self.app})

    def _report(self, error: Exception) -> None:
        now = time.monotonic()
        if (
            not self._trouble
            or self._trouble[0] != type(error).__name__
            or now - self._trouble[1] > _REMINDER
        ):
            if isinstance(error, StoreNotUpgraded):  # Every rolling upgrade has this wait.
                logger.warning("The beat is waiting: %s", error)
            else:
                is_bug = not isinstance(error, RoutinesError)
                logger.error("The beat cannot tick, and will keep trying: %s", error, exc_info=is_bug)
            self._trouble = type(error).__name__, now
