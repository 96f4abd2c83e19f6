"""Agents as users write them: checked, stored and written back."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, cast

from routines.definitions.catalog import Catalog
from routines.definitions.differences import differences
from routines.definitions.limits import own_limits_text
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
from routines.model.plans import weight_text
from routines.model.specs import AgentSpec
from routines.schedule.values import flag
from routines.schedule.zones import zone_name
from routines.store import Store
from routines.store.agents import AgentRow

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
    return agent_specs(store, [id]).get(id)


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


def agent_specs(store: Store, ids: Sequence[str]) -> dict[str, dict[str, Any]]:
    """Return those of the agents that are stored, as `read_agents` takes them."""
    agents, specs = store.agents, {}
    for id, stored, zone, plan in zip(
        ids, agents.read(ids), agents.zones(ids), agents.plans(ids), strict=True
    ):
        if stored:
            optional = {"tz": zone, "weight": plan.weight != 1 and plan.weight, "limits": plan.limits}
            specs[id] = {"id": id, "active": stored[0], "metadata": from_json(stored[1])}
            specs[id].update((name, value) for name, value in optional.items() if value)
    return specs


def read_agents(catalog: Catalog, agents: Iterable[object]) -> list[AgentRow]:
    rows: dict[str, AgentRow] = {}
    for position, agent in enumerate(check_list("agents", agents), 1):
        try:
            row = (
                read_agent(catalog, agent) if isinstance(agent, Mapping) else AgentRow(check_id("id", agent))
            )
            if rows.setdefault(row[0], row) is not row:
                raise InvalidInput(f"id: {row[0]!r} is given twice")
        except InvalidInput:
            with located(f"agent number {position}"):
                raise
    return list(rows.values())


def read_agent(catalog: Catalog, spec: object) -> AgentRow:
    fields = check_fields(spec, AgentSpec.__annotations__, "agent")
    active, metadata, zone = fields.get("active"), fields.get("metadata"), fields.get("tz")
    if metadata is not None and not isinstance(metadata, Mapping):
        raise InvalidInput("metadata: must be a table of fields")
    return AgentRow(
        check_id("id", fields.get("id")),
        None if active is None else flag("active", active),
        None if metadata is None else stored_json("metadata", dict(metadata), _LARGEST_METADATA, sort=True),
        zone if zone in (None, "") else zone_name(zone),
        None if fields.get("weight") is None else weight_text(fields["weight"]),
        None if fields.get("limits") is None else own_limits_text(catalog, fields["limits"]),
    )
