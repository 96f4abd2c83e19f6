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
