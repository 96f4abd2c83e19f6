"""Reading a backup back. All of it is checked before anything is stored, and nothing is deleted."""

import json
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import Any, NamedTuple, TypeVar

import orjson

from routines.backup.export import FORMAT, SECTIONS, VERSION
from routines.backup.jobs import JobQueue, SavedJobs
from routines.definitions.agents import read_agents, store_agents
from routines.definitions.carrying import with_replacing_timers
from routines.definitions.catalog import Catalog
from routines.definitions.declarations import declare_each, flow_declaration, routine_declaration
from routines.definitions.limits import declared_limits, set_numbers
from routines.definitions.planner import Declaration, Planner, Timer
from routines.definitions.saving import check_agents, store_all
from routines.errors import InvalidInput
from routines.model import names
from routines.model.batches import batched
from routines.model.checks import as_label, check_fields, check_id, check_text, located, stored_json
from routines.model.limits import KEEP_PAUSES_IN_FORCE, LARGEST_MEMORY
from routines.model.plans import read_numbers
from routines.model.records import Change
from routines.model.routes import Limit
from routines.schedule.values import moment, whole_number
from routines.store import Store
from routines.store.listing import pause_scope

LARGEST_BACKUP = 1024 * 1024 * 1024
_PAUSE_FIELDS = ("since", "by", "note")
Key = TypeVar("Key")
Read = TypeVar("Read")


class _SavedTimer(NamedTuple):
    recurrence: object
    timer: Timer
    runs: int
    is_sources: bool


def restore(
    store: Store,
    catalog: Catalog,
    planner: Planner,
    queue: JobQueue,
    document: object,
    *,
    dry_run: bool,
    skip_missed: bool,
) -> list[Change]:
    tables = _sections(document)
    agent_rows = read_agents(catalog, tables["agents"])
    own = declare_each("flow", tables["flows"], partial(flow_declaration, catalog))
    own += declare_each("routine", tables["routines"], partial(routine_declaration, catalog))
    check_agents(store, own, coming={row[0] for row in agent_rows})
    pauses = dict(_each("pause", tables["pauses"], _read_pause))
    saved = dict(_each("timer", tables["timers"], _read_timer))
    limits = dict(_each("limit", tables["limits"], _read_limit))
    memory: dict[str, dict[str, str]] = {}
    for (id, agent), text in _each("memory", tables["memory"], _read_memory):
        memory.setdefault(id, {})[agent] = text

    # A source would undo what a backup says of its own.
    owned = store.sources.owners("routines", [declaration.id for declaration in own])
    supplied = store.sources.owners("agents", [row[0] for row in agent_rows])
    left = [Change("agent", id, "skipped") for id in supplied]
    left += (Change(_kind(d), d.id.removeprefix(names.FLOW), "skipped") for d in own if d.id in owned)
    own = [declaration for declaration in own if declaration.id not in owned]
    agent_rows = [row for row in agent_rows if row[0] not in supplied]

    now = store.link.now() if skip_missed else None
    jobs = SavedJobs(store, catalog, queue, tables["jobs"], own, not_before=now)
    code = [_timed(d, saved.get(id), now) for id, d in catalog.code_declarations().items()]
    declarations = [_timed(d, saved.get(d.id), now) for d in own] + [
        d for d in code if d.timer and d.id in saved
    ]
    declarations = with_replacing_timers(store, declarations, last_runs={})
    runs = {d.id: saved[d.id].runs for d in declarations if d.timer and saved[d.id].runs}
    held = store.listing.pauses(list(pauses))

    outcomes = store_agents(store, agent_rows, dry_run=dry_run)
    changes = [Change("agent", row[0], outcome) for row, outcome in zip(agent_rows, outcomes, strict=True)]
    # Memory, pauses and counts come before the timers whose jobs depend on them.
    changes += _restore_memory(store, memory, {declaration.id for declaration in code}, dry_run=dry_run)
    changes += _restore_limits(store, catalog, limits, dry_run=dry_run)
    for scope, (name, saved_pauses) in pauses.items():
        new = [pause for pause in saved_pauses if not _is_held(pause, held.get(scope))]
        changes.append(
            Change("pause", name, "created" if scope not in held else "updated" if new else "unchanged")
        )
        if not dry_run:
            for pause in new:
                store.listing.pause(scope, **pause)
    if not dry_run:
        store.moving.restore_runs(runs)
    for declaration, outcome in zip(
        declarations, store_all(store, planner, declarations, dry_run=dry_run), strict=True
    ):
        changes.append(Change(_kind(declaration), declaration.id.removeprefix(names.FLOW), outcome))
    kept = _keep_for_sources(store, saved, now, dry_run=dry_run)
    changes += jobs.restore(dry_run=dry_run)
    changes += [*left, *(Change("timer", id, "created") for id in kept)]
    if not dry_run:
        store.moving.restore_runs(runs)  # A timer that was replaced has lost its count.
        store.history.note_change(
            "import", "backup", f"{sum(c.outcome != 'unchanged' for c in changes)} changes"
        )
    timed = {declaration.id for declaration in declarations if declaration.timer}.union(kept)
    return changes + [Change("timer", id, "skipped") for id in saved if id not in timed]


def _kind(declaration: Declaration) -> str:
    return "flow" if declaration.flow else "timer" if declaration.is_code else "routine"


def _restore_memory(
    store: Store, memory: Mapping[str, Mapping[str, str]], code: set[str], *, dry_run: bool
) -> list[Change]:
    changes, held = [], store.moving.memory(list(memory))
    for id, texts in memory.items():
        if names.is_code(id) and id not in code:
            outcome = "skipped"
        elif texts.keys() <= held.get(id, {}).keys():
            outcome = "unchanged"
        else:
            outcome = "updated" if id in held else "created"
            if not dry_run:
                store.moving.restore_memory(id, texts)
        changes.append(Change("memory", id, outcome))
    return changes


def _restore_limits(
    store: Store, catalog: Catalog, limits: Mapping[str, Limit], *, dry_run: bool
) -> list[Change]:
    changes, held = [], store.limits.numbers()
    for name, numbers in limits.items():
        if name not in declared_limits(catalog):
            outcome = "skipped"
        elif held.get(name) == numbers:
            outcome = "unchanged"
        else:
            outcome = "updated" if name in held else "created"
            if not dry_run:
                set_numbers(store, name, numbers)
        changes.append(Change("limit", name, outcome))
    return changes


def _keep_for_sources(
    store: Store, saved: Mapping[str, _SavedTimer], not_before: int | None, *, dry_run: bool
) -> list[str]:
    """Keep the timers of what sources have yet to sync as if they had retired it, and return their ids."""
    ids = [id for id, timer in saved.items() if timer.is_sources]
    kept: list[str] = []
    for page in batched(ids, 1000):
        timers = {}
        for id, stored in zip(page, store.timers.read(page), strict=True):
            recurrence, (slot, anchor, _), *_ = saved[id]
            if stored.entry is None:
                text = orjson.dumps(recurrence, option=orjson.OPT_SORT_KEYS).decode()
                timers[id, text] = anchor or 0, slot and max(slot, (not_before or 0) + 1)
        kept += (id for id, _ in timers)
        if timers and not dry_run:
            store.sources.keep_timers(timers)
            store.moving.restore_runs({id: saved[id].runs for id, _ in timers if saved[id].runs})
    return kept


def _sections(document: object) -> dict[str, list[Any]]:
    if not isinstance(document, Mapping) or document.get("format") != FORMAT:
        raise InvalidInput(
            "file: not made by `routines export`; for a file of flows use `routines flows apply`"
        )
    if (version := document.get("version")) not in range(1, VERSION + 1):
        raise InvalidInput(
            f"version: this release reads only the numbers 1 to {VERSION}, not {version!r:.20}"
        )
    check_fields(document, ("format", "version", "exported_at", "damaged", *SECTIONS), "backup")
    document = {"memory": [], "limits": [], "jobs": [], **document}
    for name in SECTIONS:
        if not isinstance(document.get(name), list):
            raise InvalidInput(f"{name}: must be a list, even if an empty one")
    return {name: document[name] for name in SECTIONS}


def _each(what: str, specs: list[Any], read: Callable[[Any], tuple[Key, Read]]) -> Iterator[tuple[Key, Read]]:
    seen = set()
    for position, spec in enumerate(specs, 1):
        with located(f"{what} number {position}"):
            key, value = read(spec)
            if key in seen:
                raise InvalidInput(f"{what}: given twice")
        seen.add(key)
        yield key, value


def _read_pause(spec: object) -> tuple[str, tuple[str, list[dict[str, Any]]]]:
    """Return the scope, with its name and each person's pause."""
    fields = check_fields(spec, ("routine", "agent", "everything", "also", *_PAUSE_FIELDS), "pause")
    target = {name: check_id(name, fields[name]) for name in ("routine", "agent") if name in fields}
    if len(target) + (fields.get("everything") is True) != 1:
        raise InvalidInput("pause: must name one routine, one agent or everything")
    also = fields.get("also", [])
    if not isinstance(also, list) or len(also) >= KEEP_PAUSES_IN_FORCE:
        raise InvalidInput(f"also: must be a list of fewer than {KEEP_PAUSES_IN_FORCE} pauses")
    pauses = [
        {
            "since": moment("since", pause.get("since")),
            "by": as_label(pause.get("by")) or "import",
            "note": check_text("note", pause.get("note") or "") or None,
        }
        for pause in (fields, *(check_fields(later, _PAUSE_FIELDS, "pause") for later in also))
    ]
    name = target.get("routine") or (f"agent {target['agent']}" if target else "everything")
    return pause_scope(**target), (name, pauses)


def _is_held(pause: Mapping[str, Any], record: Mapping[str, Any] | None) -> bool:
    """Whether the same person has the scope paused, with nothing less said."""
    return record is not None and any(
        (as_label(held.get("by")) or "import") == pause["by"] and pause["note"] in (None, held.get("note"))
        for held in (record, *record.get("also", ()))
    )


def _read_timer(spec: object) -> tuple[str, _SavedTimer]:
    fields = check_fields(spec, ("routine", "recurrence", "next", "anchor", "runs", "source"), "timer")
    slot, anchor = (None if fields.get(n) is None else moment(n, fields[n]) for n in ("next", "anchor"))
    runs = whole_number("runs", fields.get("runs", 0), 0, 10**9)
    timer = _SavedTimer(fields.get("recurrence"), Timer(slot, anchor), runs, "source" in fields)
    return check_id("routine", fields.get("routine")), timer


def _read_limit(spec: object) -> tuple[str, Limit]:
    fields = dict(check_fields(spec, ("name", "running", "rate"), "limit"))
    return check_id("name", fields.pop("name", None)), read_numbers(fields)


def _read_memory(spec: object) -> tuple[tuple[str, str], str]:
    fields = check_fields(spec, ("routine", "agent", "value"), "memory")
    if not isinstance(fields.get("value"), dict):
        raise InvalidInput("value: must be an object")
    agent = check_id("agent", fields["agent"]) if "agent" in fields else ""
    text = stored_json("value", fields["value"], LARGEST_MEMORY)
    return (check_id("routine", fields.get("routine")), agent), text


def _timed(declaration: Declaration, saved: _SavedTimer | None, not_before: int | None) -> Declaration:
    """A timer is of use only with the recurrence that it was made for."""
    recurrence = declaration.definition.recurrence
    if saved is None or saved.recurrence != json.loads(recurrence.text):
        return declaration._replace(timer=None)
    timer = saved.timer
    if not_before and recurrence.custom:
        timer = Timer(not_before, not_before)
    elif not_before and timer.slot is not None and timer.slot <= not_before:
        timer = timer._replace(slot=recurrence.after(not_before, timer.anchor or timer.slot))
    return declaration._replace(timer=timer)
