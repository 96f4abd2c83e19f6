"""Stored flows and agents, read back in the form that users write."""

from collections.abc import Iterator, Sequence
from typing import Any

from routines.definitions.agents import agent_specs
from routines.model.checks import from_json
from routines.store import Store
from routines.store.link import read_object

_PAGE = 1000


def export_flows(store: Store) -> dict[str, Any]:
    """Return every agent and flow, as a flows file holds them."""
    agents: list[dict[str, Any]] = []
    after = None
    while ids := store.agents.ids(after=after, limit=_PAGE):
        agents += agent_specs(store, ids).values()
        after = ids[-1]
    flows = [spec for page in flow_id_pages(store) for spec in flow_specs(store, page)]
    return {"agents": agents, "flows": flows}


def flow_id_pages(store: Store) -> Iterator[list[str]]:
    after = None
    while ids := store.timers.flow_ids(after=after, limit=_PAGE):
        yield ids
        after = ids[-1]


def flow_specs(store: Store, ids: Sequence[str]) -> list[dict[str, Any]]:
    texts = zip(ids, store.timers.flows(ids), strict=True)
    specs = [{"id": id, **(from_json(text) if read_object(text) else {})} for id, text in texts if text]
    for spec in specs:
        spec["steps"] = [{"use": step.get("use"), **step} for step in spec.pop("steps", ())]
    return specs
