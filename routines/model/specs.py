"""The dicts that `save_many` and `register_many` take. Each has the arguments of the call for one."""

from collections.abc import Mapping, Sequence
from typing import Any, Required, TypedDict
from uuid import UUID
from zoneinfo import ZoneInfo

from routines.model.plans import LimitSpec
from routines.schedule.timing import RetriedTiming, Timing
from routines.schedule.values import Duration, Moment

Id = str | int | UUID
"""An id as the application has it, such as a primary key. It is stored and returned as text."""


class _Common(TypedDict, total=False):
    id: Required[Id]
    agent: Id | None
    label: str | None
    enabled: bool
    queue: str | None
    priority: int | None


class FlowSpec(_Common, RetriedTiming, total=False):
    """A flow, as `rt.flows.save_many` takes it."""

    steps: Required[Sequence[Mapping[str, Any] | str]]  # A step's name, or {"use": name, **parameters}.


class RoutineSpec(_Common, Timing, total=False):
    """A scheduled Celery task, as `rt.register_many` takes it."""

    task: Required[Any]  # A task, or its name.
    args: Sequence[Any]
    kwargs: Mapping[str, Any] | None
    options: Mapping[str, Any] | None


class AgentSpec(TypedDict, total=False):
    """An agent, as `rt.agents.save_many` takes it."""

    id: Required[Id]
    active: bool | None
    metadata: Mapping[str, Any] | None
    tz: str | ZoneInfo | None
    weight: float | None
    limits: Mapping[str, LimitSpec] | None


class _OnDemand(TypedDict, total=False):
    agent: Id | None
    at: Moment | None
    delay: Duration | None
    key: Id | None
    replace: bool


class EnqueueSpec(_OnDemand, total=False):
    """The arguments of `rt.enqueue`, as a dict."""

    task: Required[Any]
    args: Sequence[Any]
    kwargs: Mapping[str, Any] | None
    limits: Sequence[str]
    options: Mapping[str, Any] | None
    queue: str | None
    priority: int | None


class FlowRunSpec(_OnDemand, total=False):
    """The arguments of `rt.flows.run`, as a dict."""

    id: Required[Id]
    items: Sequence[Any] | None
