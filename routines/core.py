"""The parts that one Celery app's routines share. Each is built on first use, so that set-up does no I/O."""

import getpass
import socket
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cached_property, partial
from typing import Any

from celery import Celery

from routines import names
from routines.beat_entries import BeatEntry, read_beat_schedule, zone_of
from routines.declarations import retention_declaration, system_declaration
from routines.jobs.sender import Sender
from routines.planning import Declaration, Planner
from routines.registry import Registry, System
from routines.schedule.timing import TimingReader
from routines.settings import Settings
from routines.signals import announce, logger
from routines.store import Store
from routines.store.address import address_of
from routines.store.link import Link

_ALWAYS_ALLOWED = frozenset({names.RUN_FLOW, names.DISPATCH_SYSTEM_TASK, "celery.backend_cleanup"})
_actor: ContextVar[str | None] = ContextVar("routines_actor", default=None)


@contextmanager
def acting_as(name: str) -> Iterator[None]:
    """Record the changes made within the block under this name, rather than user@host."""
    token = _actor.set(name)
    try:
        yield
    finally:
        _actor.reset(token)


class Core:
    def __init__(self, app: Celery) -> None:
        self.app = app
        self.registry = Registry()
        self._last_enabled: dict[str, bool] = {}

    @cached_property
    def settings(self) -> Settings:
        return Settings.of(self.app)

    @cached_property
    def timing(self) -> TimingReader:
        return TimingReader(self.settings.aliases, zone_of(self.app) or "UTC")

    @cached_property
    def store(self) -> Store:
        return self.open_store()

    @cached_property
    def namespace(self) -> str:
        return self.store.link.address.namespace

    @cached_property
    def planner(self) -> Planner:
        return Planner(self.store)

    @cached_property
    def sender(self) -> Sender:
        return Sender(self)

    @cached_property
    def beat_schedule(self) -> tuple[dict[str, BeatEntry], dict[str, str]]:
        """The usable entries, and the problems with the others, by routine id."""
        return read_beat_schedule(self.app, self.timing)

    @property
    def actor(self) -> str:
        return _actor.get() or self._local_user

    def check_early(self, check: Callable[["Core"], object]) -> None:
        """Run a check that needs the settings: now if Celery has loaded its configuration, or else at boot.

        It gets a core of its own, as the application may still change that configuration.
        """
        if self.app.configured:
            check(Core(self.app))

    def check_systems(self) -> None:
        """Raise for a mistake in a system schedule that `check_early` had to leave for later."""
        for system in self.registry.systems.values():
            system_declaration(self, system, enabled=True)

    def open_store(self) -> Store:
        return Store(Link(address_of(self.app, self.settings), self.settings, partial(announce, self.app)))

    def forget_beat_schedule(self) -> None:
        for cached in ("beat_schedule", "_scheduled_tasks"):
            vars(self).pop(cached, None)

    def is_allowed(self, task: str) -> bool:
        return task in self.registry.allowed or task in _ALWAYS_ALLOWED or task in self._scheduled_tasks

    def allowed_tasks(self) -> set[str]:
        return {*self.registry.allowed, *_ALWAYS_ALLOWED, *self._scheduled_tasks}

    def is_enabled(self, system: System) -> bool:
        """Ask `enabled=`. If it fails, its last answer stands."""
        if callable(system.enabled):
            try:
                self._last_enabled[system.name] = bool(system.enabled())
            except Exception:
                logger.exception("The `enabled` function of the system schedule %r failed", system.name)
            return self._last_enabled.get(system.name, True)
        return system.enabled

    def code_declarations(self) -> dict[str, Declaration]:
        """Return the routines that this process's code declares, by id."""
        systems = self.registry.systems.values()
        found = [
            retention_declaration(self),
            *(system_declaration(self, system, enabled=self.is_enabled(system)) for system in systems),
            *(Declaration(id, e.definition, timer=e.timer) for id, e in self.beat_schedule[0].items()),
        ]
        return {declaration.id: declaration for declaration in found}

    def live(self, reports: Mapping[str, Mapping[str, Any]]) -> dict[str, Mapping[str, Any]]:
        """Keep the reports of the beats or workers that have been heard from within one and a half leases."""
        now, silence = self.store.link.now(), self.settings.lease * 1.5
        return {id: report for id, report in reports.items() if abs(now - report["seen"]) <= silence}

    def note_change(self, action: str, target: str, detail: str | None = None) -> None:
        self.store.history.note_change(
            {"by": self.actor, "action": action, "target": target, "detail": detail}
        )

    def announce(self, kind: str, detail: str, routine: str | None = None) -> None:
        announce(self.app, {"kind": kind, "detail": detail, "routine": routine})

    @cached_property
    def _scheduled_tasks(self) -> set[str]:
        return {entry.definition.task for entry in self.beat_schedule[0].values()}

    @cached_property
    def _local_user(self) -> str:
        try:
            return f"{getpass.getuser()}@{socket.gethostname()}"
        except (KeyError, OSError):  # Containers often run under an id that has no name.
            return socket.gethostname()
