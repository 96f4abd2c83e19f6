"""Turns flows and registered routines into declarations, refusing bad input."""

from collections.abc import Callable, Iterable, Mapping
from functools import lru_cache
from numbers import Real
from typing import Any

import orjson

from routines.definitions.catalog import Catalog
from routines.definitions.planner import Declaration
from routines.errors import InvalidInput, NotAllowed
from routines.model import names
from routines.model.checks import (
    check_fields,
    check_id,
    check_list,
    check_text,
    from_json,
    located,
    stored_json,
)
from routines.model.entry import Definition
from routines.schedule.policy import ASYNC_PACK
from routines.schedule.timing import NEEDS_RECURRENCE, RetriedTiming, Timing, written_timing
from routines.schedule.values import duration, whole_number

MOST_STEPS = 100
_SHARED = ("id", "agent", "label", "enabled", "queue", "priority")
FLOW_FIELDS = frozenset({*_SHARED, "steps", *RetriedTiming.__annotations__})
ROUTINE_FIELDS = frozenset({*_SHARED, "task", "args", "kwargs", "options", *Timing.__annotations__})
SYSTEM_FIELDS = frozenset(RetriedTiming.__annotations__)
# No eta or countdown: on Redis, Celery delivers those again after the visibility timeout.
_OPTION_TYPES: dict[str, Any] = {
    **dict.fromkeys(("queue", "routing_key", "exchange", "serializer", "compression", "shadow"), str),
    **dict.fromkeys(("expires", "time_limit", "soft_time_limit"), int | float),
    "priority": Real,
    "headers": dict,
    "ignore_result": bool,
}


def declare_each(what: str, specs: Iterable[Any], read: Callable[[Any], Declaration]) -> list[Declaration]:
    """Read every spec, so that one bad one stops the whole batch before anything is stored."""
    found: dict[str, Declaration] = {}
    for position, spec in enumerate(check_list(f"{what}s", specs), 1):
        try:
            declaration = read(spec)
            if found.setdefault(declaration.id, declaration) is not declaration:
                raise InvalidInput("id: given twice")
        except InvalidInput:
            id = spec.get("id") if isinstance(spec, Mapping) else None
            with located(f"{what} {id!r:.60}" if id else f"{what} number {position}"):
                raise
    return list(found.values())


def flow_declaration(catalog: Catalog, spec: object, *, may_be_over: bool = False) -> Declaration:
    fields = check_fields(spec, FLOW_FIELDS, "flow")
    id = names.FLOW + check_id("id", fields.get("id"), names.FLOW)
    steps, known = _steps(catalog, fields.get("steps")), catalog.registry.steps
    if fields.get("pack") is None and any(known[step["use"]].is_async for step in steps):
        fields = {**fields, "pack": ASYNC_PACK}
    definition = _flow_definition(catalog, id, fields, may_be_over=may_be_over)
    catalog.check_policy(definition.policy)
    document = written_timing(definition.recurrence, definition.policy)
    document.update((name, text) for name in ("agent", "label") if (text := getattr(definition, name)))
    document.update(orjson.loads(definition.options or "{}"), steps=steps)
    if fields.get("pack") == 1:  # Left out, it would be read back as an async flow's default.
        document["pack"] = 1
    return Declaration(id, definition, stored_json("steps", document))


def stored_flow_declaration(catalog: Catalog, id: str, text: str) -> Declaration:
    """Read a flow back. Newer code may have saved it, so its steps and unknown fields go unchecked."""
    try:
        fields = orjson.loads(text)
    except orjson.JSONDecodeError:
        raise InvalidInput("flow: what is stored is not JSON") from None
    if not isinstance(fields, dict) or not isinstance(fields.get("steps"), list):
        raise InvalidInput("steps: missing from what is stored")
    return Declaration(id, _flow_definition(catalog, id, fields, may_be_over=True), text)


def routine_declaration(catalog: Catalog, spec: object, *, may_be_over: bool = False) -> Declaration:
    fields = check_fields(spec, ROUTINE_FIELDS, "routine")
    id = check_id("id", fields.get("id"))
    if id.startswith(names.RESERVED_PREFIXES):
        raise InvalidInput(f"id: must not start with {', '.join(names.RESERVED_PREFIXES)}")
    task = allowed_task(catalog, fields.get("task"))
    recurrence, policy = catalog.timing.read(id, fields, may_be_over=may_be_over)
    if recurrence.text == "{}":
        raise InvalidInput(NEEDS_RECURRENCE)
    catalog.check_policy(policy)
    args, kwargs = task_arguments(catalog, task, fields.get("args") or (), fields.get("kwargs") or {})
    agent, options, label = _common(fields)
    return Declaration(id, Definition(recurrence, policy, task, agent, options, args, kwargs, label))


def allowed_task(catalog: Catalog, given: object) -> str:
    """Return the name of a task that routines may run."""
    task = check_id("task", getattr(given, "name", given))
    if not catalog.is_allowed(task):
        hint = catalog.hint(task, catalog.allowed_tasks()) or f"; call rt.allow({task!r}) in the app's code"
        raise NotAllowed(f"task: routines may not run {task!r}{hint}")
    return task


def options_text(options: object, queue: object = None, priority: object = None) -> str:
    given = dict(check_fields(options or {}, _OPTION_TYPES, "set of options"))
    given.update(
        (name, value) for name, value in (("queue", queue), ("priority", priority)) if value is not None
    )
    for name, value in given.items():
        if not isinstance(value, _OPTION_TYPES[name]):
            raise InvalidInput(f"{name}: {type(value).__name__} is the wrong type for this option")
        if _OPTION_TYPES[name] == int | float:
            duration(name, value, least=1)
    if "queue" in given:
        given["queue"] = check_id("queue", given["queue"])
    if "priority" in given:
        given["priority"] = whole_number("priority", given["priority"], 0, 255)
    return stored_json("options", given, sort=True) if given else ""


@lru_cache(maxsize=1024)
def read_options(text: str) -> Mapping[str, Any]:
    options: Mapping[str, Any] = from_json(text or "{}")
    return options


def _flow_definition(
    catalog: Catalog, id: str, fields: Mapping[str, Any], *, may_be_over: bool
) -> Definition:
    if str(fields.get("every")).strip().lower() == "manual":
        fields = {**fields, "every": None}
    agent, options, label = _common(fields)
    timing = catalog.timing.read(id, fields, may_be_over=may_be_over)
    return Definition(*timing, names.RUN_FLOW, agent, options, label=label)


def _common(fields: Mapping[str, Any]) -> tuple[str, str, str]:
    get = fields.get
    agent, label, routing = get("agent"), get("label"), (get("options"), get("queue"), get("priority"))
    return (
        "" if agent is None else check_id("agent", agent),
        "" if routing == (None, None, None) else options_text(*routing),
        "" if label is None else check_text("label", label),
    )


def _steps(catalog: Catalog, steps: object) -> list[dict[str, Any]]:
    if not isinstance(steps, list | tuple) or not 0 < len(steps) <= MOST_STEPS:
        raise InvalidInput(f"steps: must be a list of 1 to {MOST_STEPS} steps")
    known = catalog.registry.steps
    checked = []
    for step in steps:
        parameters = dict(step) if isinstance(step, Mapping) else {"use": step}
        if "use" not in parameters:
            raise InvalidInput("use: each step must say which step it uses")
        name = check_id("use", parameters.pop("use"))
        if name not in known:
            raise InvalidInput(f"use: no step is named {name!r}{catalog.hint(name, known)}")
        known[name].arguments(parameters)
        checked.append({"use": name, **parameters})
    return checked


def task_arguments(catalog: Catalog, task: str, args: object, kwargs: object) -> tuple[str, str]:
    if not isinstance(args, list | tuple):
        raise InvalidInput("args: must be a list")
    if not isinstance(kwargs, dict) or not all(isinstance(name, str) for name in kwargs):
        raise InvalidInput("kwargs: must be a dict whose keys are text")
    if task in (names.RUN_FLOW, names.DISPATCH_SYSTEM_TASK) and len(args) != 1:
        raise InvalidInput(f"args: {task} takes one, the name of the flow or system schedule to run")
    known = catalog.app.tasks.get(task)
    if known is not None and known.typing:
        try:
            known.__header__(*args, **kwargs)
        except TypeError as error:
            raise InvalidInput(f"args: {error}") from None
    return stored_json("args", args) if args else "", stored_json("kwargs", kwargs) if kwargs else ""
