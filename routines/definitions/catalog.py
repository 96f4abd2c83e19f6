"""The routines that one application's code declares, and the tasks that it lets routines run."""

from collections.abc import Iterable
from fnmatch import fnmatchcase
from functools import cached_property

from celery import Celery

from routines.callbacks import Callbacks
from routines.celery_internals.task_modules import awaits_django, import_task_modules
from routines.definitions.beat_entries import BeatEntry, read_beat_schedule, zone_of
from routines.definitions.planner import Declaration
from routines.definitions.registry import Registry, System
from routines.definitions.wrappers import JobWrapper
from routines.errors import InvalidInput, suggestion
from routines.model import names
from routines.model.checks import located
from routines.model.entry import PER_AGENT, Definition
from routines.model.settings import Settings
from routines.schedule.monitors import check_host
from routines.schedule.policy import ASYNC_PACK, Policy
from routines.schedule.timing import TimingReader

_ALWAYS_ALLOWED = frozenset({names.RUN_FLOW, names.DISPATCH_SYSTEM_TASK, "celery.backend_cleanup"})


class Catalog:
    """The registry and `beat_schedule`, read on first use, as the app may not be configured before."""

    def __init__(self, app: Celery, settings: Settings) -> None:
        self.app = app
        self.settings = settings
        self.declared = Registry()  # For decorators to add to. Everything else reads `registry`.
        self.job_wrappers: list[JobWrapper] = []
        self.callbacks = Callbacks(app)
        self._has_task_modules = False
        self.last_enabled: dict[str, bool] = {}

    @property
    def registry(self) -> Registry:
        """All that the code declares. Celery imports task modules only in workers and beats, so this does."""
        if not self._has_task_modules:
            self._has_task_modules = import_task_modules(self.app)
        return self.declared

    def hint(self, name: str, declared: Iterable[str]) -> str:
        """Return why a name may be missing from what the code declares, to end an error with, or nothing."""
        if awaits_django(self.app):
            return (
                "; no tasks.py has been read, as Django has not loaded its models: "
                "call this after django.setup(), or in AppConfig.ready"
            )
        return suggestion(name, declared)

    @cached_property
    def timing(self) -> TimingReader:
        return TimingReader(self.settings.aliases, zone_of(self.app) or "UTC")

    @cached_property
    def beat_schedule(self) -> tuple[dict[str, BeatEntry], dict[str, str]]:
        """The usable entries, and the problems with the others, by routine id."""
        return read_beat_schedule(self.app, self.timing)

    def forget_beat_schedule(self) -> None:
        for cached in ("beat_schedule", "_scheduled_tasks"):
            vars(self).pop(cached, None)

    def check_early(self, system: System) -> None:
        """Check a system schedule now if Celery has loaded its configuration, and otherwise at boot."""
        if self.app.configured:
            # A catalog of its own, as the application may still change that configuration.
            Catalog(self.app, Settings(self.app)).system_declaration(system, enabled=True, is_early=True)

    def check_systems(self) -> None:
        """Raise for a mistake in a system schedule that `check_early` had to leave for later."""
        for system in self.registry.systems.values():
            self.system_declaration(system, enabled=True)

    def check_policy(self, policy: Policy) -> None:
        """Raise `InvalidInput` for a limit that the code does not declare, or a host that is not listed."""
        if policy.ping_url:
            check_host(policy.ping_url, self.settings.ping_hosts)
        for name in policy.limits:
            if name not in (known := self.registry.limits):
                hint = self.hint(name, known) or "; declare it with rt.limit"
                raise InvalidInput(f"limits: no limit is named {name!r}{hint}")

    def is_allowed(self, task: str) -> bool:
        registry = self.registry
        if task in registry.allowed or task in _ALWAYS_ALLOWED or task in self._scheduled_tasks:
            return True
        # Some of Celery's own tasks run whatever task their arguments name.
        is_celerys = task.startswith("celery.")
        return not is_celerys and any(fnmatchcase(task, pattern) for pattern in registry.allowed_patterns)

    def allowed_tasks(self) -> set[str]:
        return {*self.registry.allowed, *_ALWAYS_ALLOWED, *self._scheduled_tasks}

    def is_enabled(self, system: System) -> bool:
        """Ask `enabled=`. If it fails or is slow, its last answer stands."""
        if callable(switch := system.enabled):
            name = f"The `enabled` function of {names.SYSTEM}{system.name}"
            if (answer := self.callbacks.ask(name, lambda: bool(switch()))) is not None:
                self.last_enabled[system.name] = answer
            return self.last_enabled.get(system.name, True)
        return switch

    def code_declarations(self) -> dict[str, Declaration]:
        """Return the routines that this process's code declares, by id."""
        systems = self.registry.systems.values()
        found = [
            *(self.system_declaration(system, enabled=self.is_enabled(system)) for system in systems),
            *(Declaration(id, e.definition, timer=e.timer) for id, e in self.beat_schedule[0].items()),
        ]
        return {declaration.id: declaration for declaration in found}

    def system_declaration(self, system: System, *, enabled: bool, is_early: bool = False) -> Declaration:
        id = names.SYSTEM + system.name
        pack = system.timing.get("pack")
        if pack is None and system.per_agent and system.is_async:
            pack = ASYNC_PACK
        timing = self.timing  # A mistake in the settings is none of this schedule's.
        with located(f"system schedule {system.name!r}"):
            recurrence, policy = timing.read(id, {**system.timing, "pack": pack, "enabled": enabled})
            if system.local:
                recurrence = recurrence.as_local()
            if not is_early:  # The limit may be declared further down.
                self.check_policy(policy)
        # The arguments tell any beat, and operators, that the job fans out.
        kwargs = PER_AGENT if system.per_agent else ""
        task = names.DISPATCH_SYSTEM_TASK
        definition = Definition(recurrence, policy, task, "", system.options, "", kwargs, system.label)
        return Declaration(id, definition)

    @cached_property
    def _scheduled_tasks(self) -> set[str]:
        return {entry.definition.task for entry in self.beat_schedule[0].values()}
