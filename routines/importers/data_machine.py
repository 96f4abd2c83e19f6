"""Data Machine's flow schedules, as JSON. Its steps are PHP, so each flow's steps come from this side."""

import json
from collections.abc import Mapping, Sequence
from os import PathLike
from typing import Any

from routines.definitions.catalog import Catalog
from routines.definitions.declarations import flow_declaration
from routines.definitions.flow_files import read_document
from routines.definitions.planner import Timer
from routines.errors import InvalidInput
from routines.importers.found import Move
from routines.importers.plan import Plan, Wanted
from routines.model.checks import as_label, check_id, from_json
from routines.schedule.recurrence import Recurrence
from routines.schedule.timing import RECURRENCES
from routines.schedule.values import flag, moment
from routines.store import Store
from routines.store.link import read_object

NAME = "Data Machine"
_SCHEDULE_FIELDS = (*RECURRENCES, "tz", "both_days", "start", "exclude", "enabled")


def plan_flows(
    store: Store, catalog: Catalog, plan: Plan, path: str | PathLike[str], steps: Sequence[str]
) -> None:
    document = read_document(path)
    records = _fields(document).get("flows") if isinstance(document, Mapping) else document
    if not isinstance(records, list):
        raise InvalidInput(f'file: {path} must hold a list of flows, or {{"flows": [...]}}')
    now = store.link.now()
    for position, record in enumerate(records, 1):
        name = f"flow number {position}"
        try:
            fields = _fields(record)
            name = check_id("flow_id", fields.get("flow_id", fields.get("id")))
            plan.want(_wanted(store, catalog, name, fields, steps, now))
        except InvalidInput as error:
            plan.settled.append(Move(NAME, name, "left", reason=str(error)))


def _wanted(
    store: Store, catalog: Catalog, id: str, fields: Mapping[str, Any], steps: Sequence[str], now: int
) -> Wanted:
    config = fields.get("scheduling_config")
    try:  # The database holds it as text, and PHP writes an empty one as a list.
        config = json.loads(config) if isinstance(config, str) else config
    except (ValueError, RecursionError):
        raise InvalidInput("scheduling_config: its text is not JSON") from None
    config = _fields({} if config == [] else config, "scheduling_config")

    (stored,) = store.timers.flows([id])
    here = from_json(stored) if stored and read_object(stored) else {}
    here = {name: value for name, value in here.items() if name not in _SCHEDULE_FIELDS}
    given = {
        "label": as_label(fields.get("flow_name")),
        "agent": fields.get("agent_id") != "0" and fields.get("agent_id"),  # 0 is none, also as text.
        "steps": list(steps),
    }
    spec = {name: value for name, value in given.items() if value} | here | _timing(config)
    spec.update(id=id, enabled=flag("enabled", config.get("enabled", True)))
    spec["steps"] = fields.get("steps") or spec.get("steps")
    if not spec["steps"]:
        raise InvalidInput("steps: save a flow with this id first, or name its steps with --step")
    declaration = flow_declaration(catalog, spec)
    recurrence = declaration.definition.recurrence
    is_past = recurrence.at is not None and recurrence.at < now
    timer = _timer(recurrence, {**config, **fields}, now)
    if timer and timer.slot and recurrence.every and timer.slot > now + recurrence.every:
        declaration = flow_declaration(catalog, spec | {"start": timer.slot / 1000})
    note = "its one time has passed, so it will not run" if is_past else None
    return Wanted(NAME, id, declaration._replace(timer=timer), note=note)


def _timing(config: Mapping[str, Any]) -> dict[str, Any]:
    interval = str(config.get("interval") or "manual").strip().lower()
    if interval == "one_time":
        return {"at": moment("timestamp", config.get("timestamp"), "UTC") / 1000}
    if interval == "cron":
        if not config.get("cron_expression"):
            raise InvalidInput("cron_expression: missing, though the interval is cron")
        return {"cron": config["cron_expression"], "tz": "UTC"}
    if interval.startswith("@") or len(interval.split()) >= 5:
        return {"cron": interval, "tz": "UTC"}
    # A site can add aliases of its own, and then records their length.
    return {"every": interval if interval == "manual" else config.get("interval_seconds") or interval}


def _timer(recurrence: Recurrence, fields: Mapping[str, Any], now: int) -> Timer | None:
    if not recurrence.every:
        return Timer(recurrence.after(now, now))
    for name in ("next_run", "last_run_at", "first_run"):
        if fields.get(name):
            anchor = moment(name, fields[name], "UTC")
            is_to_come = anchor > now and name != "last_run_at"
            return Timer(anchor if is_to_come else recurrence.after(now, anchor), anchor)
    return None


def _fields(record: object, what: str = "flow") -> dict[str, Any]:
    if not isinstance(record, Mapping):
        raise InvalidInput(f"{what}: must be an object")
    return {name.strip().lower(): value for name, value in record.items() if value is not None}
