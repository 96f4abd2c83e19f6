"""Agents as users write them: checked, stored and written back."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, cast

from routines.definitions.differences import differences
from routines.definitions.owners import refusal
from routines.definitions.planner import Outcome
from routines.definitions.saving import note_outcomes
from routines.errors import InvalidInput
from routines.model.checks import (
    check_fields,
    check_id,
    check_list,
    from_json,
    located,
    stored_json,
)
from routines.schedule.values import flag
from routines.schedule.zones import zone_name
from routines.store import Store

AgentRow = tuple[str, bool | None, str | None, str | None]  # Id, active, metadata and zone.
_LARGEST_METADATA = 16 * 1024


def store_agents(store: Store, rows: Sequence[AgentRow], *, dry_run: bool = False) -> list[Outcome]:
    _check_owners(store, rows)
    before = _stored_spec(store, rows[0][0]) if len(rows) == 1 else None
    outcomes = store.agents.save(rows, dry_run=dry_run)
    if not dry_run:
        after = _stored_spec(store, rows[0][0]) if outcomes == ["updated"] else None
        detail = differences(before, after) if before and after else None
        note_outcomes(store, "agent", [row[0] for row in rows], outcomes, detail)
    return cast(list[Outcome], outcomes)


def _stored_spec(store: Store, id: str) -> dict[str, Any] | None:
    (stored,) = store.agents.read([id])
    return agent_spec(id, *stored, store.agents.zones([id])[0]) if stored else None


def given_fields(agent: AgentRow) -> str:
    """Return, for each field after the id, "1" if it is given and "0" if it is left as stored."""
    return "".join("0" if value is None else "1" for value in agent[1:])


def _check_owners(store: Store, rows: Sequence[AgentRow]) -> None:
    """Refuse a change to a field that the agent's source gives. It would leave the others alone."""
    owners = store.sources.owners("agents", [row[0] for row in rows if "1" in given_fields(row)])
    contested: list[Any] = [
        (id, *(value if owners[id].given[n : n + 1] == "1" else None for n, value in enumerate(values)))
        for id, *values in cast(Sequence[Any], rows)
        if id in owners
    ]
    for (id, *_), outcome in zip(contested, store.agents.save(contested, dry_run=True), strict=True):
        if outcome != "unchanged":
            raise refusal(id, owners[id])


def agent_spec(id: str, active: bool, metadata: str, zone: str | None) -> dict[str, Any]:
    """Return a stored agent as `read_agents` takes it."""
    return {"id": id, "active": active, "metadata": from_json(metadata)} | ({"tz": zone} if zone else {})


def read_agents(agents: Iterable[object]) -> list[AgentRow]:
    rows: dict[str, AgentRow] = {}
    for position, agent in enumerate(check_list("agents", agents), 1):
        try:
            row = (
                read_agent(agent) if isinstance(agent, Mapping) else (check_id("id", agent), None, None, None)
            )
            if rows.setdefault(row[0], row) is not row:
                raise InvalidInput(f"id: {row[0]!r} is given twice")
        except InvalidInput:
            with located(f"agent number {position}"):
                raise
    return list(rows.values())


def read_agent(spec: object) -> AgentRow:
    fields = check_fields(spec, ("id", "active", "metadata", "tz"), "agent")
    active, metadata, zone = fields.get("active"), fields.get("metadata"), fields.get("tz")
    if metadata is not None and not isinstance(metadata, Mapping):
        raise InvalidInput("metadata: must be a table of fields")
    return (
        check_id("id", fields.get("id")),
        None if active is None else flag("active", active),
        None if metadata is None else stored_json("metadata", dict(metadata), _LARGEST_METADATA, sort=True),
        zone if zone in (None, "") else zone_name(zone),
    )
