"""The form that creates or edits a routine or a flow. Its policy fields follow from their declaration."""

import json
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from functools import cache
from typing import Any
from zoneinfo import ZoneInfo, available_timezones

from pydantic_core import to_jsonable_python

from routines.schedule import values
from routines.schedule.policy import POLICY_FIELDS
from routines.schedule.timing import DURATIONS, FIELDS, MOMENTS, RECURRENCES, RetriedTiming, Timing

_REPEATS = {"every": "at an interval", "cron": "by cron", "rrule": "by a calendar rule", "at": "once"}
_TIME_HINT = "2027-03-01 09:00, read in tz"
_HINTS = {"deadline": "6h: how soon each slot must have succeeded"}
_FLAG = ("true", "false")


@dataclass(frozen=True)
class FormField:
    name: str
    # How its text is sent: as "text", as "json", or as a "value", which is JSON if it can be and else text.
    type: str = "text"
    hint: str = ""
    default: str = ""
    choices: Sequence[str] = ()
    suggestions: Sequence[str] = ()
    goes_with: Sequence[str] = ()  # The recurrences that take it, if not all do.
    is_long: bool = False
    is_required: bool = False
    text: str = ""

    @property
    def is_timing(self) -> bool:
        return self.name in FIELDS


@dataclass(frozen=True)
class Form:
    what: list[FormField]
    when: list[FormField]
    policy: list[FormField]
    recurrences: dict[str, str]
    recurrence: str


def build_form(kind: str, spec: Mapping[str, Any] | None, known: Collection[str]) -> Form:
    """Fill the form of a "routine" or "flow" from its masked spec. `known` are the tasks or the steps."""
    is_flow = kind == "flow"
    what = [
        *([] if spec else [FormField("id", is_required=True)]),
        FormField("label"),
        FormField("agent", hint="The tenant that owns it, if any"),
        *(_flow_fields(sorted(known)) if is_flow else _task_fields(sorted(known))),
    ]
    takes = (RetriedTiming if is_flow else Timing).__annotations__
    policy = [_policy_field(name) for name in POLICY_FIELDS if name == "enabled" or name in takes]
    policy += [FormField("queue"), FormField("priority", "value")]
    if not is_flow:
        policy.append(FormField("options", "json", "Celery's, such as expires", "{}", is_long=True))
    stored = spec or {}
    return Form(
        _filled(what, stored),
        _filled(_when_fields(), stored),
        _filled(policy, stored),
        {name: _REPEATS[name] for name in RECURRENCES} | ({"": "never: run by hand"} if is_flow else {}),
        next((name for name in RECURRENCES if name in stored), "" if spec else "every"),
    )


def on_clock(spec: Mapping[str, Any], zone: str) -> dict[str, Any]:
    """Write a spec's moments as they are typed, on the clock of a zone. They are stored in UTC."""
    moments = {name: datetime.fromisoformat(spec[name]) for name in MOMENTS if name in spec}
    if not (moments and spec.keys() & RECURRENCES and zone in _zones()):
        return dict(spec)
    local = {name: time.astimezone(ZoneInfo(zone)) if time.tzinfo else time for name, time in moments.items()}
    return {**spec, "tz": zone} | {name: _typed(time) for name, time in local.items()}


def _typed(time: datetime) -> str:
    """Only an offset can name the second reading of an hour that repeats."""
    precision = "milliseconds" if time.microsecond else "seconds" if time.second else "minutes"
    return (time if time.fold else time.replace(tzinfo=None)).isoformat(" ", precision)


def _task_fields(tasks: Sequence[str]) -> list[FormField]:
    return [
        FormField("task", hint="One that the code allows", suggestions=tasks, is_required=True),
        FormField("args", "json", default="[]", is_long=True),
        FormField("kwargs", "json", default="{}", is_long=True),
    ]


def _flow_fields(steps: Sequence[str]) -> list[FormField]:
    hint = f"The code's steps: {', '.join(steps) or 'none'}"
    return [FormField("steps", "json", hint, '[{"use": "STEP"}]', is_long=True, is_required=True)]


@cache  # Listing the zones reads hundreds of files.
def _zones() -> list[str]:
    return sorted(available_timezones())


def _when_fields() -> list[FormField]:
    return [
        FormField("every", hint="90s, 1h30m, daily", goes_with=["every"]),
        FormField("cron", hint="0 9 * * MON-FRI", goes_with=["cron"]),
        FormField("rrule", hint="FREQ=WEEKLY;INTERVAL=2;BYDAY=TU", goes_with=["rrule"], is_long=True),
        FormField("at", hint=_TIME_HINT, goes_with=["at"]),
        FormField("tz", hint="Europe/Berlin", suggestions=_zones(), goes_with=RECURRENCES),
        FormField("start", hint=_TIME_HINT, goes_with=["every", "cron", "rrule"]),
        FormField("exclude", "value", '["2027-12-24"]', goes_with=["rrule"]),
        FormField(
            "both_days", "value", "Day and weekday must both match", "false", _FLAG, goes_with=["cron"]
        ),
    ]


def _policy_field(name: str) -> FormField:
    declared = POLICY_FIELDS[name]
    is_duration = name in DURATIONS and declared.default is not None
    default = declared.default / 1000 if is_duration else declared.default  # type: ignore[operator]
    choices = _FLAG if declared.read is values.flag else declared.limits.get("choices", ())
    hint = _TIME_HINT if name in MOMENTS else _HINTS.get(name, "")
    return FormField(name, "value", hint, _text(name, default), choices)


def _filled(fields: Sequence[FormField], spec: Mapping[str, Any]) -> list[FormField]:
    filled = []
    for field in fields:
        text = _text(field.name, spec.get(field.name), indent=2 if field.is_long else None)
        filled.append(replace(field, text=text, choices=[c for c in field.choices if c != field.default]))
    return filled


def _text(name: str, value: Any, indent: int | None = None) -> str:
    if value in (None, [], (), {}):
        return ""
    if name in DURATIONS:
        return values.in_words(round(value * 1000))
    return (
        value
        if isinstance(value, str)
        else json.dumps(to_jsonable_python(value), indent=indent, ensure_ascii=False)
    )
