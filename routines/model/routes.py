"""What decides which jobs take turns together, and the limits that they wait for."""

from typing import NamedTuple, TypedDict

import orjson

from routines.model.entry import Definition
from routines.model.states import Kind


class Limit(TypedDict, total=False):
    """A limit as `rt.limit` declared it."""

    running: int
    starts: int
    period: int  # The milliseconds within which at most `starts` jobs start.
    per_agent: bool


class Share(NamedTuple):
    """The jobs that take turns as one. Its name in the store is these fields, separated by tabs."""

    queue: str = ""
    priority: str = ""
    limits: str = ""  # Separated by commas.
    pack: str = ""
    agent: str = ""
    routine: str = ""  # Of a fan-out.


def read_share(name: str) -> Share:
    return Share(*name.split("\t")[: len(Share._fields)])


def takes_turns(kind: str, definition: Definition) -> bool:
    """Other jobs go straight to the broker. A fan-out's limits are its children's, not its own."""
    if kind == Kind.SYSTEM and definition.kwargs:
        return False
    return kind in (Kind.FLOW, Kind.AGENT) or bool(definition.agent or definition.policy.limits)


def route_of(definition: Definition, queue: str | None = None) -> str:
    """Return the start of a share's name: queue, priority, limits and pack. The queue may be unknown."""
    options, policy = orjson.loads(definition.options or "{}"), definition.policy
    queue = options.get("queue", "") if queue is None else queue
    return f"{queue}\t{options.get('priority', '')}\t{','.join(policy.limits)}\t{policy.pack}"
