"""What an application's code declares: steps, schedules, sources, backlogs, hooks and allowed tasks."""

import inspect
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, TypeVar

from routines.definitions.steps import Step, is_async, signature_of
from routines.errors import InvalidInput
from routines.model.names import BACKLOG, SOURCE, SYSTEM
from routines.model.routes import Limit
from routines.model.specs import Id

Declared = TypeVar("Declared")


@dataclass(frozen=True)
class System:
    name: str
    function: Callable[..., object]
    timing: Mapping[str, Any] = field(repr=False)  # It may hold a ping URL, and Sentry sends variables.
    per_agent: bool
    agents: Callable[[], Iterable[Id]] | None
    enabled: bool | Callable[[], bool]
    spread: int
    options: str
    label: str
    source: "Source | None" = None  # Set if its jobs are that source's syncs.
    local: bool = False
    then: Callable[..., object] | None = None

    @cached_property
    def is_async(self) -> bool:
        return is_async(self.function)


@dataclass(frozen=True)
class Backlog:
    name: str
    function: Callable[..., object]
    batch: int
    budget: int
    rest: int
    attempts: int
    retry_delay: int
    timeout: int
    busy: Callable[[], bool] | None
    busy_delay: int
    dedupe: bool | Callable[[Any], object]
    options: str

    @cached_property
    def is_async(self) -> bool:
        return is_async(self.function)


@dataclass(frozen=True)
class Source:
    name: str
    of: str
    rows: Callable[[Any], Iterable[Any]]  # Given the catalog, it yields what `read_rows` does.
    edit_at: str
    why_idle: Callable[[], str | None] = lambda: None
    owes_due_slots: bool = True  # Whether a one-time routine that is due still runs as it is retired.


@dataclass
class Registry:
    steps: dict[str, Step] = field(default_factory=dict)
    systems: dict[str, System] = field(default_factory=dict)
    backlogs: dict[str, Backlog] = field(default_factory=dict)
    limits: dict[str, Limit] = field(default_factory=dict)
    sources: dict[str, Source] = field(default_factory=dict)
    boot_hooks: list[Callable[[], object]] = field(default_factory=list)
    allowed: set[str] = field(default_factory=set)
    allowed_patterns: set[str] = field(default_factory=set)
    legacy: dict[str, str | None] = field(default_factory=dict)  # Task names, each with any further queue.

    def system_of(self, routine: str) -> System | None:
        return self.systems.get(routine.removeprefix(SYSTEM))

    def backlog_of(self, routine: str) -> Backlog | None:
        return self.backlogs.get(routine.removeprefix(BACKLOG))

    def add_source(self, source: Source, timing: Mapping[str, Any], options: str = "") -> System:
        """Add a source, and return the system schedule whose jobs are its syncs."""
        name, label = SOURCE.removeprefix(SYSTEM) + source.name, f"Syncs the source {source.name}"
        system = System(name, source.rows, timing, False, None, True, 0, options, label, source=source)
        add_once(self.sources, "source", source.name, source)
        add_once(self.systems, "system schedule", name, system)
        return system


def add_once(table: dict[str, Declared], what: str, name: str, declared: Declared) -> None:
    if name in table:
        raise InvalidInput(f"id: the {what} {name!r} is declared twice")
    table[name] = declared


def refuse_async(what: str, value: object) -> None:
    """For a function that nothing awaits. Its coroutine would pass for a true answer."""
    if callable(value) and is_async(value):
        raise InvalidInput(f"{what}: must not be async; call asyncio.run() inside a plain function")


def check_function(
    what: str, function: Callable[..., object], *arguments: str, may_yield: bool = False
) -> None:
    """Refuse a function that could not be called with these positional arguments."""
    if "job" not in arguments:
        refuse_async(what, function)
    yields = inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function)
    if yields and "items" not in arguments and not may_yield:
        raise InvalidInput(f"{what}: must not yield, as nothing would run its body")
    try:
        signature = signature_of(function)
        (signature.bind_partial if "items" in arguments else signature.bind)(*arguments)
    except TypeError:
        raise InvalidInput(f"{what}: the function must take ({', '.join(arguments)})") from None
