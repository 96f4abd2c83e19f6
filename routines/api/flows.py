"""`rt.flows`: stored lists of steps with a schedule."""

from __future__ import annotations

import builtins
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import partial
from os import PathLike
from typing import Any, Unpack

from routines.api.agents import Agents, agent_spec, read_agents
from routines.api.commands import Commands
from routines.api.describe import describe
from routines.api.paging import check_page
from routines.api.saving import check_agents, note_outcomes, save_all, store_all
from routines.checks import check_id, from_json
from routines.core import Core
from routines.declarations import declare_each, flow_declaration
from routines.errors import InvalidInput, NotFound, suggestion
from routines.flow_files import read_document, sections
from routines.names import FLOW
from routines.planning import Outcome
from routines.records import Change, Flow, Page
from routines.schedule.timing import RetriedTiming
from routines.store.link import read_object

_PAGE = 1000


class Flows:
    def __init__(self, core: Core, commands: Commands, agents: Agents) -> None:
        self._core = core
        self._commands = commands
        self._agents = agents

    def save(
        self,
        id: str | int,
        *,
        steps: Sequence[Mapping[str, Any] | str],
        agent: str | int | None = None,
        label: str | None = None,
        enabled: bool = True,
        queue: str | None = None,
        priority: int | None = None,
        **timing: Unpack[RetriedTiming],
    ) -> Outcome:
        """Store the flow as given, with its timer, in one step. With no recurrence it is manual."""
        spec = {"id": id, "steps": steps, "agent": agent, "label": label, "enabled": enabled, "queue": queue}
        declarations = [flow_declaration(self._core, {**spec, "priority": priority, **timing})]
        return save_all(self._core, declarations)[0]

    def save_many(self, flows: Iterable[Mapping[str, Any]]) -> builtins.list[Outcome]:
        """Save dicts of `save`'s arguments. If one is bad, none is stored."""
        declarations = declare_each("flow", flows, partial(flow_declaration, self._core))
        return save_all(self._core, declarations)

    def get(self, id: str | int) -> Flow | None:
        return next(iter(self._describe([check_id("id", id)], recent=10)), None)

    def require(self, id: str | int) -> Flow:
        if flow := self.get(id):
            return flow
        id = check_id("id", id)
        raise NotFound(
            f"id: no flow is named {id!r}{suggestion(id, self._core.store.timers.flow_ids(limit=2000))}"
        )

    def list(self, *, agent: str | None = None, limit: int = 100, offset: int = 0) -> Page[Flow]:
        check_page(limit, offset)
        store = self._core.store
        if agent is None:
            ids, total = store.timers.flow_ids(offset=offset, limit=limit), store.timers.flow_count()
        else:
            owned = [
                id[len(FLOW) :]
                for id in store.listing.owned_by(check_id("agent", agent))
                if id.startswith(FLOW)
            ]
            ids, total = owned[offset : offset + limit], len(owned)
        return Page(self._describe(ids, recent=1), total, offset, limit)

    def run(self, id: str | int) -> str:
        """Start the flow now, and return the job's id."""
        return self._commands.run(FLOW + self.require(id).id)

    def delete(self, id: str | int) -> bool:
        """Delete the flow with its timer and seen items, and return whether it existed."""
        routine = FLOW + check_id("id", id)
        if removed := bool(self._core.store.timers.remove([routine])):
            self._core.note_change("routine deleted", routine)
        return removed

    def apply(self, document: object, *, dry_run: bool = False, prune: bool = False) -> builtins.list[Change]:
        """Store `{"agents": [...], "flows": [...]}`. With `prune`, delete the flows that it does not hold."""
        core = self._core
        agent_specs, flow_specs = sections(document)
        if prune and isinstance(document, Mapping) and "flows" not in document:
            raise InvalidInput(
                "flows: missing, so pruning would delete every flow; if that is meant, give flows = []"
            )
        agents = read_agents(agent_specs)
        flows = declare_each("flow", flow_specs, partial(flow_declaration, core))
        check_agents(core, flows, coming={row[0] for row in agents})
        kept = {flow.id for flow in flows}
        extra = [FLOW + id for page in self._pages() for id in page if FLOW + id not in kept] if prune else []

        saved = zip(agents, self._agents.store(agents, dry_run=dry_run), strict=True)
        changes = [Change("agent", row[0], outcome) for row, outcome in saved]
        declared = zip(flows, store_all(core, flows, dry_run=dry_run), strict=True)
        changes += [Change("flow", flow.id[len(FLOW) :], outcome) for flow, outcome in declared]
        if not dry_run:
            note_outcomes(core, "routine", extra := core.store.timers.remove(extra), ["deleted"] * len(extra))
        return changes + [Change("flow", id[len(FLOW) :], "deleted") for id in extra]

    def apply_file(
        self, path: str | PathLike[str], dry_run: bool = False, prune: bool = False
    ) -> builtins.list[Change]:
        return self.apply(read_document(path), dry_run=dry_run, prune=prune)

    def export(self) -> dict[str, Any]:
        """Return every agent and flow, as `apply` takes them."""
        store = self._core.store
        agents: builtins.list[dict[str, Any]] = []
        after = None
        while ids := store.agents.ids(after=after, limit=_PAGE):
            for id, agent in zip(ids, store.agents.read(ids), strict=True):
                if agent:
                    agents.append(agent_spec(id, *agent))
            after = ids[-1]
        return {"agents": agents, "flows": [spec for page in self._pages() for spec in self._specs(page)]}

    def _pages(self) -> Iterator[builtins.list[str]]:
        after = None
        while ids := self._core.store.timers.flow_ids(after=after, limit=_PAGE):
            yield ids
            after = ids[-1]

    def _specs(self, ids: Sequence[str]) -> builtins.list[dict[str, Any]]:
        texts = zip(ids, self._core.store.timers.flows(ids), strict=True)
        specs = [{"id": id, **(from_json(text) if read_object(text) else {})} for id, text in texts if text]
        for spec in specs:
            spec["steps"] = [{"use": step.get("use"), **step} for step in spec.pop("steps", ())]
        return specs

    def _describe(self, ids: Sequence[str], recent: int) -> builtins.list[Flow]:
        routines = {r.id: r for r in describe(self._core, [FLOW + id for id in ids], recent=recent)}
        return [
            Flow(spec["id"], spec["steps"], spec, routines.get(FLOW + spec["id"]))
            for spec in self._specs(ids)
        ]
