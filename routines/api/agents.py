"""`rt.agents`: the tenants."""

from __future__ import annotations

import builtins
from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from typing import Any, Literal
from zoneinfo import ZoneInfo

from routines.api.agent_slots import AgentSkip, agent_schedules, agent_skips
from routines.api.failing import failing_routines
from routines.api.paging import check_page, read_batches
from routines.api.searching import AGENT_STATUSES, find_agents, read_filter
from routines.definitions.agents import read_agent, read_agents, store_agents
from routines.definitions.catalog import Catalog
from routines.definitions.describe import no_such_agent
from routines.definitions.erasing import Eraser
from routines.definitions.owners import refuse_owned
from routines.definitions.pausing import read_pause, set_pause
from routines.definitions.planner import Outcome
from routines.errors import Conflict, NotFound
from routines.model.batches import batched
from routines.model.checks import check_id, check_text, from_json
from routines.model.plans import LimitSpec
from routines.model.records import Agent, AgentStatus, Erasure, JobRecord, Page, Pause, Routine
from routines.model.specs import AgentSpec, Id
from routines.model.states import State
from routines.publish.results import revoke_results
from routines.schedule.values import flag, whole_number
from routines.store import Store
from routines.store.listing import pause_scope


class Agents:
    """The tenants, who own flows and routines and get per-agent jobs."""

    def __init__(self, store: Store, catalog: Catalog) -> None:
        self._store = store
        self._catalog = catalog

    def save(
        self,
        id: Id,
        *,
        active: bool | None = None,
        metadata: Mapping[str, Any] | None = None,
        tz: str | ZoneInfo | None = None,
        weight: float | None = None,
        limits: Mapping[str, LimitSpec] | None = None,
    ) -> Outcome:
        """Create or change an agent. What is not given stays as it is; a new agent is active.

        `metadata` is any JSON object, and replaces the old one. `tz` is its IANA time zone, and "" takes
        that away. `weight` is its share of the workers' time, and `limits` replaces its own numbers for
        per-agent limits. Raises `InvalidInput` for an unknown zone or limit, and `Conflict` if a source gives
        the field.
        """
        spec = {
            "id": id,
            "active": active,
            "metadata": metadata,
            "tz": tz,
            "weight": weight,
            "limits": limits,
        }
        return store_agents(self._store, [read_agent(self._catalog, spec)])[0]

    def save_many(self, agents: Iterable[Id | AgentSpec]) -> builtins.list[Outcome]:
        """Save ids, or dicts of `save`'s arguments. If one is bad, none is stored."""
        return store_agents(self._store, read_agents(self._catalog, agents))

    def get(self, id: Id) -> Agent | None:
        """Return the agent, or None if there is none."""
        return next(iter(self._describe([check_id("id", id)])), None)

    def require(self, id: Id) -> Agent:
        """Like `get`, but raise `NotFound` with the nearest id."""
        if agent := self.get(id):
            return agent
        raise NotFound(f"id: {no_such_agent(self._store, check_id('id', id))}")

    def list(
        self,
        *,
        search: str = "",
        prefix: str = "",
        status: AgentStatus | Literal["failing"] | None = None,
        limit: int | None = None,
        offset: int = 0,
        count_all: bool = True,
    ) -> Page[Agent]:
        """Return agents by id. Each word of `search` is part of the id or of a value of the metadata.

        Case and accents do not matter. `prefix` is the start of an id. The status "failing" finds those that
        keep failing, also if the application supplies them. With no `limit`, it returns every match.
        Without `count_all`, a search among thousands may stop once the page is full, and the page then
        `is_partial`.
        """
        most = check_page(limit, offset)
        search, prefix = check_text("search", search), check_text("prefix", prefix)
        agents = self._store.agents
        status = read_filter("status", status, AGENT_STATUSES)
        is_partial = False
        if search or status:
            enough = offset + most + 1 if limit and not flag("count_all", count_all) else None
            ids, is_partial = find_agents(self._store, enough, search=search, prefix=prefix, status=status)
            ids, total = ids[offset : offset + most], len(ids)
        else:
            ids, total = agents.ids(prefix=prefix, offset=offset, limit=most), agents.count(prefix)
        describe = partial(self._describe, is_supplied_too=status == "failing")
        return Page(read_batches(describe, ids), total, offset, limit or total, is_partial)

    def schedules(self, id: Id) -> builtins.list[Routine]:
        """Return the per-agent system schedules, each with this agent's own runs, status and next run."""
        return agent_schedules(self._store, self._catalog, check_id("id", id))

    def coming(self, id: Id, count: int = 20) -> builtins.list[JobRecord]:
        """Return the first `count` jobs that are enqueued for the agent for later, soonest first."""
        jobs = self._store.enqueued.coming("agent", check_id("id", id), whole_number("count", count, 1, 1000))
        return [JobRecord.read(job) for job in jobs]

    def skips(self, id: Id) -> builtins.list[AgentSkip]:
        """Return the slots skipped in those schedules and in its first 50 routines, newest first."""
        return agent_skips(self._store, self._catalog, check_id("id", id))

    def pause(self, id: Id, note: str | None = None) -> bool:
        """Skip the agent's flows, routines and per-agent jobs until it is resumed.

        `note` is shown with the pause. Returns whether anything changed. Raises `NotFound` if the agent
        is not stored and has no jobs.
        """
        return set_pause(self._store, agent=self._pausable(id), paused=True, note=note)

    def resume(self, id: Id) -> bool:
        """Lift the agent's own pause, and return whether it had one. Raises `NotFound` if there is no such
        agent.
        """
        return set_pause(self._store, agent=self._pausable(id), paused=False)

    def pause_of(self, id: Id) -> Pause | None:
        """Return the agent's own pause, whether it is stored or the application supplies it."""
        return read_pause(self._store, agent=check_id("id", id))

    @property
    def are_supplied(self) -> bool:
        """Whether a system schedule's `agents=` function supplies agents that the store need not hold."""
        return any(system.agents for system in self._catalog.registry.systems.values())

    def delete(self, id: Id, *, with_routines: bool = False) -> bool:
        """Delete an agent, and return whether it existed. One that owns routines needs `with_routines`.

        Without that, it raises `Conflict`; with it, the routines are deleted too. It also raises that if a
        source owns the agent or one of the routines.
        """
        id, store = check_id("id", id), self._store
        refuse_owned(store, "agents", [id])
        while (outcome := store.agents.delete(id)) == "owner":
            owned = store.listing.owned_by(id)
            if owned and not with_routines:
                count = f"{len(owned)} routines, such as {owned[0]!r}" if len(owned) > 1 else repr(owned[0])
                raise Conflict(f"id: the agent {id!r} still owns {count}; delete those first, or with it")
            refuse_owned(store, "routines", owned)
            store.timers.remove(owned)
            store.listing.disown(id, owned)
            for page in batched(owned, 500):  # Their jobs may wait for a worker that never comes.
                ids = [job["id"] for jobs in store.history.recent(page, 2) for job in jobs]
                store.jobs.cancel(ids, "the routine is no longer registered", state=State.REFUSED)
        cancelled = store.enqueued.cancel_for(id, "its agent was deleted")  # Such jobs need no stored agent.
        revoke_results(store, self._catalog.app, cancelled)
        if outcome == "deleted":
            self._store.history.note_change("agent deleted", id)
        return outcome == "deleted"

    def erase(self, id: Id) -> Erasure:
        """Stop an agent's work, and remove all that names it or is its own, from Redis and the archive.

        It cannot be undone. The agent need not be stored, and an erasure that broke off can be run again.
        Raises `Conflict` if a source owns the agent, and `ArchiveUnavailable` while the archive is away.
        """
        return Eraser(self._store, check_id("id", id)).run()

    def _pausable(self, id: Id) -> str:
        """An agent need not be stored to have jobs."""
        id = check_id("id", id)
        is_known = self.are_supplied or self.pause_of(id) or self._store.history.ids_of("agent", id, 0, 1)[1]
        return id if is_known else self.require(id).id

    def _describe(self, ids: Sequence[str], *, is_supplied_too: bool = False) -> builtins.list[Agent]:
        store = self._store
        pauses = store.listing.pauses([pause_scope(agent=id) for id in ids])
        owners = store.sources.owners("agents", ids)
        counts, zones = store.agents.owned_counts(ids), store.agents.zones(ids)
        failing, agents = failing_routines(store, ids), []
        rows = zip(ids, store.agents.read(ids), counts, zones, store.agents.plans(ids), strict=True)
        for id, stored, count, zone, plan in rows:
            if stored or is_supplied_too:
                is_active, metadata = stored or (True, "{}")
                record = pauses.get(pause_scope(agent=id))
                pause = Pause.read("agent", record) if record else None
                source, edit_at = owners[id][:2] if id in owners else (None, None)
                agents.append(
                    Agent(
                        id,
                        is_active,
                        from_json(metadata),
                        count,
                        pause,
                        source,
                        edit_at,
                        zone,
                        failing[id],
                        *plan,
                    )
                )
        return agents
