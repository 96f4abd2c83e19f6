"""`rt.flows`: stored lists of steps with a schedule."""

from __future__ import annotations

import builtins
from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from os import PathLike
from typing import Any, Unpack

from routines.api.commands import Commands
from routines.api.on_demand import OnDemand
from routines.api.paging import check_page, read_batches
from routines.definitions.agents import read_agents, store_agents
from routines.definitions.catalog import Catalog
from routines.definitions.declarations import declare_each, flow_declaration
from routines.definitions.describe import describe, no_such_flow
from routines.definitions.flow_files import read_document, sections
from routines.definitions.owners import delete_routine
from routines.definitions.planner import Outcome, Planner
from routines.definitions.saving import check_agents, check_owners, note_outcomes, save_all, store_all
from routines.definitions.stored_flows import export_flows, flow_id_pages, flow_specs
from routines.errors import InvalidInput, NotFound
from routines.model.checks import check_id
from routines.model.names import FLOW
from routines.model.records import Change, Flow, Page
from routines.model.specs import FlowRunSpec, FlowSpec, Id
from routines.schedule.timing import RetriedTiming
from routines.schedule.values import Duration, Moment
from routines.store import Store


class Flows:
    """Stored lists of steps, each with its schedule. The flow `a` is the routine `flow-a`."""

    def __init__(
        self, store: Store, catalog: Catalog, planner: Planner, commands: Commands, on_demand: OnDemand
    ) -> None:
        self._store = store
        self._catalog = catalog
        self._planner = planner
        self._commands = commands
        self._on_demand = on_demand

    def save(
        self,
        id: Id,
        *,
        steps: Sequence[Mapping[str, Any] | str],
        agent: Id | None = None,
        label: str | None = None,
        enabled: bool = True,
        queue: str | None = None,
        priority: int | None = None,
        **timing: Unpack[RetriedTiming],
    ) -> Outcome:
        """Store the flow as given, with its timer, in one step. With no recurrence it is manual.

        A step is its name, or `{"use": name, **parameters}`. `agent` owns the flow, and `timing` is as in
        `RetriedTiming`. Raises `InvalidInput` for an unknown step, parameter or agent.
        """
        spec = {"id": id, "steps": steps, "agent": agent, "label": label, "enabled": enabled, "queue": queue}
        declarations = [flow_declaration(self._catalog, {**spec, "priority": priority, **timing})]
        return save_all(self._store, self._planner, declarations)[0]

    def save_many(self, flows: Iterable[FlowSpec]) -> builtins.list[Outcome]:
        """Save dicts of `save`'s arguments. If one is bad, none is stored.

        Returns an outcome for each, and raises as `save` does.
        """
        declarations = declare_each("flow", flows, partial(flow_declaration, self._catalog))
        return save_all(self._store, self._planner, declarations)

    def get(self, id: Id) -> Flow | None:
        """Return the flow, or None if there is none."""
        return next(iter(self._describe([check_id("id", id)], recent=10)), None)

    def require(self, id: Id) -> Flow:
        """Like `get`, but raise `NotFound` with the nearest id."""
        if flow := self.get(id):
            return flow
        raise no_such_flow(self._store, check_id("id", id))

    def list(self, *, agent: Id | None = None, limit: int | None = None, offset: int = 0) -> Page[Flow]:
        """Return the flows, or one agent's, by id. With no `limit`, it returns them all."""
        most = check_page(limit, offset)
        store = self._store
        if agent is None:
            ids, total = store.timers.flow_ids(offset=offset, limit=most), store.timers.flow_count()
        else:
            owned = [
                id[len(FLOW) :]
                for id in store.listing.owned_by(check_id("agent", agent))
                if id.startswith(FLOW)
            ]
            ids, total = owned[offset : offset + most], len(owned)
        return Page(read_batches(partial(self._describe, recent=1), ids), total, offset, limit or total)

    def run(
        self,
        id: Id,
        *,
        items: Sequence[Any] | None = None,
        agent: Id | None = None,
        at: Moment | None = None,
        delay: Duration | None = None,
        key: Id | None = None,
        replace: bool = False,
        debounce: Duration = 0,
    ) -> str:
        """Run the flow once, and return the job's id. Its first step gets `items`, up to 4 MB as JSON.

        With `agent`, `at`, `delay` or `replace`, the run is enqueued, and these and `key` are as in
        `rt.enqueue`. A flow with no owner runs for any agent. Otherwise it is a manual run, with `key` and
        `debounce` as in `rt.run`. Raises `NotFound` if there is no such flow.
        """
        if replace or (agent, at, delay) != (None, None, None):
            if debounce:
                raise InvalidInput("debounce: only a manual run has one; give an enqueued run a `key`")
            spec = {"id": id, "items": items, "agent": agent, "at": at, "delay": delay, "key": key}
            return self._on_demand.add([self._on_demand.reader().flow(spec | {"replace": replace})])[0]
        key = key if key is None or isinstance(key, str) else check_id("key", key)
        try:
            return self._commands.run(FLOW + check_id("id", id), items=items, key=key, debounce=debounce)
        except NotFound:
            self.require(id)  # Its error suggests a flow's id, not a routine's.
            raise

    def run_many(self, runs: Iterable[FlowRunSpec]) -> builtins.list[str]:
        """Enqueue up to 100,000 runs, each a dict of `run`'s arguments, and return their ids in order.

        If one is bad, or there is no room for all, none is stored.
        """
        reader = self._on_demand.reader()
        return self._on_demand.add(reader.each(runs, reader.flow))

    def delete(self, id: Id) -> bool:
        """Delete the flow with its timer and seen items, and return whether it existed.

        Raises `Conflict` if a source owns it.
        """
        return delete_routine(self._store, FLOW + check_id("id", id))

    def apply(self, document: object, *, dry_run: bool = False, prune: bool = False) -> builtins.list[Change]:
        """Store `{"agents": [...], "flows": [...]}`. With `prune`, delete the flows that it does not hold.

        Those that a source owns are never pruned. Returns what changed, or with `dry_run` what would. Raises
        as `save` does, and then stores nothing.
        """
        given_agents, given_flows = sections(document)
        if prune and isinstance(document, Mapping) and "flows" not in document:
            raise InvalidInput(
                "flows: missing, so pruning would delete every flow; if that is meant, give flows = []"
            )
        agents = read_agents(self._catalog, given_agents)
        flows = declare_each("flow", given_flows, partial(flow_declaration, self._catalog))
        check_agents(self._store, flows, coming={row[0] for row in agents})
        check_owners(self._store, self._planner, flows)
        kept = {flow.id for flow in flows}
        extra = (
            [FLOW + id for page in flow_id_pages(self._store) for id in page if FLOW + id not in kept]
            if prune
            else []
        )
        owned = self._store.sources.owners("routines", extra)
        extra = [id for id in extra if id not in owned]

        saved = zip(agents, store_agents(self._store, agents, dry_run=dry_run), strict=True)
        changes = [Change("agent", row[0], outcome) for row, outcome in saved]
        declared = zip(flows, store_all(self._store, self._planner, flows, dry_run=dry_run), strict=True)
        changes += [Change("flow", flow.id[len(FLOW) :], outcome) for flow, outcome in declared]
        if not dry_run:
            note_outcomes(
                self._store, "routine", extra := self._store.timers.remove(extra), ["deleted"] * len(extra)
            )
        return changes + [Change("flow", id[len(FLOW) :], "deleted") for id in extra]

    def apply_file(
        self, path: str | PathLike[str], dry_run: bool = False, prune: bool = False
    ) -> builtins.list[Change]:
        """Like `apply`, for a TOML or JSON file. Raises `InvalidInput` if it cannot be read."""
        return self.apply(read_document(path), dry_run=dry_run, prune=prune)

    def export(self) -> dict[str, Any]:
        """Return every agent and flow, as `apply` takes them."""
        return export_flows(self._store)

    def _describe(self, ids: Sequence[str], recent: int) -> builtins.list[Flow]:
        routines = {r.id: r for r in describe(self._store, [FLOW + id for id in ids], recent=recent)}
        return [
            Flow(spec["id"], spec["steps"], spec, routines.get(FLOW + spec["id"]))
            for spec in flow_specs(self._store, ids)
        ]
