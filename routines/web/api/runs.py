"""What the requests that start and stop jobs take."""

from typing import Annotated, Any

from fastapi import Header
from pydantic import Field

from routines.model.limits import DOUBLE_CLICK
from routines.web.api.shapes import Body

IdempotencyKey = Annotated[
    str | None,
    Header(description="A repeat returns the first job. Without a key, so does the same request within 2 s."),
]


def once(key: str | None) -> dict[str, Any]:
    return {"key": key, "debounce": DOUBLE_CLICK / 1000}


class ItemsBody(Body):
    items: list[Any] | None = Field(None, description="For a flow's first step.")


class RunBody(ItemsBody):
    agent: str | int | None = Field(None, description="Run a per-agent system schedule for this agent alone.")


class _OnDemand(Body):
    agent: str | int | None = None
    at: str | float | None = Field(None, description="ISO 8601 with an offset, or Unix seconds.")
    delay: str | float | None = Field(None, description='Seconds, or a duration such as "3d".')
    key: str | int | None = Field(None, description="A repeat returns the first job.")
    replace: bool = Field(False, description="Move the job with this key, unless it has started.")


class FlowRunBody(ItemsBody, _OnDemand):
    pass


class EnqueueBody(_OnDemand):
    task: str
    args: list[Any] | None = None
    kwargs: dict[str, Any] | None = None
    limits: list[str] | None = None
    options: dict[str, Any] | None = None
    queue: str | None = None
    priority: int | None = None


class EnqueueManyBody(Body):
    jobs: list[EnqueueBody] = Field(max_length=2000)


class RetryManyBody(Body):
    routine: str | None = None
    agent: str | int | None = None
    state: str | None = Field(None, description="The default is failed, partial and lost.")
    since: str | None = None
    until: str | None = None
    by: str = Field("slot", description="With `end`, `since` and `until` are when the jobs ended.")
    ended_by: str | None = Field(None, description="As a dry run gave it. Later failures are left alone.")
    dry_run: bool = False


class CancelBody(Body):
    terminate: bool = Field(False, description="Have its prefork worker kill its process.")
