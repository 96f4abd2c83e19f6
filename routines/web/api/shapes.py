"""The bodies that the API takes and its short answers. The Python API checks the values."""

from dataclasses import dataclass
from typing import Any

from pydantic import BaseModel, ConfigDict, Field
from starlette.responses import Response

from routines.errors import InvalidInput
from routines.model.checks import check_fields, check_id

Duration = int | float | str | None
Moment = int | float | str | None


class Body(BaseModel):
    # Unknown fields are refused by `given`, whose error suggests the nearest name.
    model_config = ConfigDict(strict=True, extra="allow", json_schema_extra={"additionalProperties": False})

    def given(self) -> dict[str, Any]:
        fields = {name: value for name, value in self if name in self.model_fields_set}
        return dict(check_fields(fields | (self.model_extra or {}), type(self).model_fields, "body"))


class Named(Body):
    id: str | int | None = Field(None, description="If given, the same as in the path.")

    def given_for(self, id: str) -> dict[str, Any]:
        if self.id is not None and check_id("id", self.id) != check_id("id", id):
            raise InvalidInput("id: differs from the one in the path")
        return self.given() | {"id": id}


class Scheduled(Named):
    every: Duration = Field(None, examples=["hourly"])
    cron: str | None = None
    both_days: bool | None = None
    tz: str | None = None
    at: Moment = None
    start: Moment = None
    end: Moment = None
    missed: str | None = None
    missed_window: Duration = None
    missed_limit: int | None = None
    overlap: str | None = None
    max_runs: int | None = None
    jitter: Duration = None
    pause_after: int | None = None
    agent: str | int | None = None
    label: str | None = None
    enabled: bool = True
    queue: str | None = None
    priority: int | None = None


class RoutineBody(Scheduled):
    task: str
    args: list[Any] = []
    kwargs: dict[str, Any] = {}
    options: dict[str, Any] = {}


class FlowBody(Scheduled):
    steps: list[dict[str, Any] | str]
    attempts: int | None = None
    retry_delay: Duration = None
    timeout: Duration = None


class AgentBody(Named):
    active: bool = True
    metadata: dict[str, Any] = {}


class PauseBody(Body):
    note: str | None = None


class RunBody(Body):
    agent: str | int | None = Field(None, description="Run a per-agent system schedule for this agent alone.")


class PushBody(Body):
    items: list[Any] = Field(max_length=2000)
    dedupe: bool | None = None


class DeadItemsBody(Body):
    ids: list[str] | None = Field(None, max_length=1000, description="The default is every dead item.")


@dataclass(frozen=True)
class Problem:
    detail: str


@dataclass(frozen=True)
class Saved:
    outcome: str  # "created", "unchanged", "updated" or "rescheduled".


@dataclass(frozen=True)
class Changed:
    changed: bool


@dataclass(frozen=True)
class Started:
    job: str


@dataclass(frozen=True)
class Counted:
    count: int


CREATED: dict[int | str, dict[str, Any]] = {201: {"model": Saved, "description": "It is new."}}


def saved(response: Response, outcome: str) -> Saved:
    response.status_code = 201 if outcome == "created" else 200
    return Saved(outcome)


def given(body: Body | None) -> dict[str, Any]:
    return body.given() if body else {}
