"""The bodies that the API takes and its short answers. The Python API checks the values."""

from dataclasses import dataclass
from typing import Annotated, Any, get_type_hints

from fastapi import Header
from pydantic import BaseModel, ConfigDict, Field, SkipValidation, create_model
from starlette.responses import Response

from routines.errors import InvalidInput
from routines.model.checks import check_fields, check_id
from routines.schedule.timing import RetriedTiming, Timing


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


def _with_fields(fields: type) -> Any:
    """Return a base with the fields of a TypedDict. Their types go into the schema alone."""
    hints = get_type_hints(fields).items()
    declared: dict[str, Any] = {name: (Annotated[hint, SkipValidation], None) for name, hint in hints}
    return create_model(fields.__name__, __base__=Body, **declared)


class Scheduled(Named):
    agent: str | int | None = None
    label: str | None = None
    enabled: bool = True
    queue: str | None = None
    priority: SkipValidation[int | None] = None


class RoutineBody(Scheduled, _with_fields(Timing)):  # type: ignore[misc]
    task: str
    args: list[Any] = []
    kwargs: dict[str, Any] = {}
    options: dict[str, Any] = {}


class FlowBody(Scheduled, _with_fields(RetriedTiming)):  # type: ignore[misc]
    steps: list[dict[str, Any] | str]


class RoutineChanges(RoutineBody):
    task: str = ""
    args: list[Any] | None = None  # type: ignore[assignment]
    kwargs: dict[str, Any] | None = None  # type: ignore[assignment]
    options: dict[str, Any] | None = None  # type: ignore[assignment]
    enabled: bool | None = None  # type: ignore[assignment]


class FlowChanges(FlowBody):
    steps: list[dict[str, Any] | str] = []
    enabled: bool | None = None  # type: ignore[assignment]


class PreviewBody(_with_fields(RetriedTiming)):  # type: ignore[misc]
    id: str = Field(description="The routine's id, which sets an interval's phase and a cron expression's H.")
    enabled: bool = True


class AgentBody(Named):
    active: bool = True
    metadata: dict[str, Any] = {}
    tz: str | None = None
    weight: SkipValidation[float] = 1
    limits: dict[str, Any] = {}


class LimitBody(Body):
    running: SkipValidation[int | None] = None
    rate: str | None = None


class PauseBody(Body):
    note: str | None = None


class ErasureBody(Body):
    confirm: str


class PushBody(Body):
    items: list[Any] = Field(max_length=2000)
    dedupe: bool | None = None


class DeadItemsBody(Body):
    ids: list[str] | None = Field(None, max_length=1000, description="The default is every dead item.")
    until: str | None = Field(None, description="Only those that had died by this time.")
    limit: int | None = Field(None, description="Only this many, oldest first.")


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
class StartedMany:
    jobs: list[str]


@dataclass(frozen=True)
class Counted:
    count: int


IfNoneMatch = Annotated[str | None, Header(description="`*` refuses to replace what exists.")]
IfMatch = Annotated[str | None, Header(description="The ETag of a GET. It refuses what has changed since.")]
CREATED: dict[int | str, dict[str, Any]] = {201: {"model": Saved, "description": "It is new."}}
CONDITIONAL: dict[int | str, dict[str, Any]] = {
    412: {"model": Problem, "description": "If-Match or If-None-Match does not hold."}
}


def saved(response: Response, outcome: str) -> Saved:
    response.status_code = 201 if outcome == "created" else 200
    return Saved(outcome)


def given(body: Body | None) -> dict[str, Any]:
    return body.given() if body else {}
