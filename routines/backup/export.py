"""Writing a backup: flows, agents, registered routines, pauses, timers, memory and jobs that are to come."""

import json
import os
import tempfile
from collections.abc import Iterator, Mapping
from os import PathLike
from pathlib import Path
from typing import Any

from kombu.utils.json import JSONEncoder

from routines.backup.jobs import export_jobs
from routines.definitions.agents import agent_specs
from routines.definitions.stored_flows import export_flows, flow_specs
from routines.errors import InvalidInput
from routines.model import names
from routines.model.checks import from_json
from routines.model.entry import Entry, entry_or_none
from routines.model.plans import written_numbers
from routines.schedule.timing import written_timing
from routines.schedule.values import to_datetime
from routines.store import Store
from routines.store.link import read_object
from routines.store.timers import Stored

FORMAT = "celery-routines backup"
VERSION = 2
SECTIONS = ("agents", "flows", "routines", "pauses", "timers", "memory", "limits", "jobs")


def make_backup(store: Store) -> dict[str, Any]:
    """`damaged` names what was left out, so that the rest can still be imported.

    Of what a source owns it holds only timers, pauses and memory, or an import would bring back deleted rows.
    """
    exported_at, runs = _time(store.link.now()), store.moving.runs()
    document = export_flows(store)
    listed = {names.FLOW + flow["id"]: flow for flow in document["flows"]}
    specs, timers, damaged = {}, {}, set()
    for id, stored in _stored_routines(store):
        if entry := entry_or_none(stored.entry):
            timers[id] = _timer(store, id, entry, stored.slot) | ({"runs": runs[id]} if id in runs else {})
        if not names.is_code(id) and (stored.entry or stored.flow):
            if spec := _flow(store, id, listed) if id.startswith(names.FLOW) else _routine(id, entry):
                specs[id] = spec
            else:
                damaged.add(id)
    memory = list(_memory(store, sorted(timers.keys() - damaged)))
    for id, owner in store.sources.owners("routines", list(specs)).items():
        del specs[id]
        if (timer := timers.pop(id, None)) and owner.source != names.DJANGO_SOURCE:  # Its rows hold theirs.
            timers[id] = timer | {"source": owner.source}
    supplied = store.sources.owners("agents", [agent["id"] for agent in document["agents"]])
    document["agents"] = [agent for agent in document["agents"] if agent["id"] not in supplied]
    owners = {spec["agent"] for spec in specs.values() if "agent" in spec}
    unlisted = sorted(owners - {agent["id"] for agent in document["agents"]})
    stored_owners, pauses = agent_specs(store, unlisted), store.listing.pauses()
    limits = [
        {"name": name, **written_numbers(each)} for name, each in sorted(store.limits.numbers().items())
    ]
    return {
        "format": FORMAT,
        "version": VERSION,
        "exported_at": exported_at,
        "damaged": sorted(damaged),
        # The routines of an agent that is gone do not run.
        "agents": document["agents"]
        + [stored_owners.get(id, {"id": id, "active": False, "metadata": {}}) for id in unlisted],
        "flows": [specs[id] for id in sorted(specs) if id.startswith(names.FLOW)],
        "routines": [specs[id] for id in sorted(specs) if not id.startswith(names.FLOW)],
        "pauses": [_pause(scope, pauses[scope]) for scope in sorted(pauses)],
        "timers": [timers[id] for id in sorted(timers.keys() - damaged)],
        **({"memory": memory} if memory else {}),
        **({"limits": limits} if limits else {}),
        **({"jobs": jobs} if (jobs := export_jobs(store)) else {}),
    }


def write_backup(document: Mapping[str, Any], path: str | PathLike[str]) -> None:
    """Write a record to a line. The file appears whole or not at all, and only its owner can read it."""
    target = Path(path)
    if target.suffix.lower() != ".json":
        raise InvalidInput(f"file: the name of {target} must end in .json")
    encode = JSONEncoder(separators=(",", ":")).encode
    head = json.dumps({name: value for name, value in document.items() if name not in SECTIONS})
    try:
        with tempfile.TemporaryDirectory(dir=target.parent, prefix=".routines-") as folder:
            draft = Path(folder) / target.name
            draft.touch(0o600)
            with draft.open("w", encoding="utf-8") as file:
                file.write(head.removesuffix("}"))
                for name in filter(document.__contains__, SECTIONS):
                    file.write(
                        f',\n"{name}": [' + ",".join(f"\n  {encode(row)}" for row in document[name]) + "]"
                    )
                file.write("}\n")
                file.flush()
                os.fsync(file.fileno())
            draft.replace(target)
    except OSError as error:
        raise InvalidInput(f"file: cannot write {target}: {error.strerror}") from None


def _stored_routines(store: Store) -> Iterator[tuple[str, Stored]]:
    for ids in store.timers.pages_of_ids():
        yield from zip(ids, store.timers.read(ids), strict=True)


def _memory(store: Store, ids: list[str]) -> Iterator[dict[str, Any]]:
    for id, texts in store.moving.memory(ids).items():
        for agent in sorted(texts):
            if read_object(texts[agent]):
                yield {"routine": id, **({"agent": agent} if agent else {}), "value": from_json(texts[agent])}


def _flow(store: Store, id: str, listed: Mapping[str, dict[str, Any]]) -> dict[str, Any] | None:
    """A listing lacks what was saved since, and what a damaged index has lost."""
    spec = listed.get(id) or next(iter(flow_specs(store, [id.removeprefix(names.FLOW)])), None)
    return spec if spec and spec["steps"] else None


def _routine(id: str, entry: Entry | None) -> dict[str, Any] | None:
    if entry is None:
        return None
    definition = entry.definition
    spec = {"id": id, "task": definition.task, **written_timing(definition.recurrence, definition.policy)}
    spec.update((name, text) for name in ("agent", "label") if (text := getattr(definition, name)))
    texts = {name: getattr(definition, name) for name in ("args", "kwargs", "options")}
    try:
        return spec | {name: from_json(text) for name, text in texts.items() if text}
    except ValueError:
        return None


def _timer(store: Store, id: str, entry: Entry, slot: int | None) -> dict[str, Any]:
    recurrence = entry.definition.recurrence
    timer = {"routine": id, "recurrence": json.loads(recurrence.text), "next": slot and _time(slot)}
    if recurrence.custom:
        return timer | {"anchor": _time(store.timers.last_polled_run(id, entry.anchor))}
    return timer | ({"anchor": _time(entry.anchor)} if recurrence.every else {})


def _pause(scope: str, pause: Mapping[str, Any]) -> dict[str, Any]:
    kind, _, id = scope.partition(":")
    target: dict[str, Any] = {"r": {"routine": id}, "a": {"agent": id}}.get(kind) or {"everything": True}
    first, *also = (
        {"since": _time(each["since"]), "by": each.get("by"), "note": each.get("note")}
        for each in (pause, *pause.get("also", ()))
    )
    return target | first | ({"also": also} if also else {})


def _time(milliseconds: int) -> str:
    return to_datetime(milliseconds).isoformat()
