"""What an application's code declares: steps, system schedules, backlogs, boot hooks and allowed tasks."""

import inspect
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, TypeVar

from routines.definitions.steps import Step
from routines.errors import InvalidInput
from routines.model.routes import Limit
from routines.model.specs import Id

Declared = TypeVar("Declared")


@dataclass(frozen=True)
class System:
    name: str
    function: Callable[..., object]
    timing: Mapping[str, Any]
    per_agent: bool
    agents: Callable[[], Iterable[Id]] | None
    enabled: bool | Callable[[], bool]
    spread: int
    options: str
    label: str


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


@dataclass
class Registry:
    steps: dict[str, Step] = field(default_factory=dict)
    systems: dict[str, System] = field(default_factory=dict)
    backlogs: dict[str, Backlog] = field(default_factory=dict)
    limits: dict[str, Limit] = field(default_factory=dict)
    boot_hooks: list[Callable[[], object]] = field(default_factory=list)
    allowed: set[str] = field(default_factory=set)
    legacy: dict[str, str | None] = field(default_factory=dict)  # Task names, each with any further queue.


def add_once(table: dict[str, Declared], what: str, name: str, declared: Declared) -> None:
    if name in table:
        raise InvalidInput(f"id: the {what} {name!r} is declared twice")
    table[name] = declared


def check_function(what: str, function: Callable[..., object], *arguments: str) -> None:
    """Refuse a function that could not be called with these positional arguments."""
    if inspect.iscoroutinefunction(function) or inspect.isasyncgenfunction(function):
        raise InvalidInput(f"{what}: must not be async; call asyncio.run() inside a plain function")
    if inspect.isgeneratorfunction(function) and "items" not in arguments:
        raise InvalidInput(f"{what}: must not yield, as nothing would run its body")
    try:
        signature = inspect.signature(function)
        (signature.bind_partial if "items" in arguments else signature.bind)(*arguments)
    except TypeError:
        raise InvalidInput(f"{what}: the function must take ({', '.join(arguments)})") from None
