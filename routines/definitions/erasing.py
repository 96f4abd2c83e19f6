"""Erases an agent. Each step works in pages, and finds what an earlier erasure that broke off has left."""

import json
import re
from collections import Counter
from collections.abc import Collection, Sequence
from functools import partial
from typing import Any

from routines.errors import Conflict
from routines.model import names
from routines.model.batches import batched
from routines.model.match import Match
from routines.model.records import Erasure
from routines.model.states import UNFINISHED
from routines.model.stored_job import StoredJob
from routines.store import Store
from routines.store.agent_jobs import PAGE
from routines.store.predecessors import is_of_own_routine

_REASON = "its agent was erased"
_AND_MORE = re.compile(r"(.*?)( and \d+ more)?", re.DOTALL)
_JOB_ID = re.compile(r"[0-9a-f-]{36}")


class Eraser:
    def __init__(self, store: Store, agent: str) -> None:
        self._store = store
        self._agent = agent
        self._routines: set[str] = set()
        self._shared_routines: set[str] = set()
        self._jobs = 0
        self._had_record = False

    def run(self) -> Erasure:
        store, agent = self._store, self._agent
        for owner in store.sources.owners("agents", [agent]).values():
            raise Conflict(
                f"id: {agent!r} belongs to the source {owner.source!r}, which would make it again; "
                f"delete it in {owner.edit_at} first"
            )
        if store.archive:  # So that nothing is begun while it is away.
            store.archive.count(Match(agent=agent), 1)
        elif store.copying.status().is_open:
            raise Conflict(
                "id: the beats keep an archive; set `routines_archive_url` here too, to erase from it"
            )
        store.agent_jobs.begin_erasure(agent)
        self._restart_syncs()
        self._stop_work()
        self._erase_archived(Match(agent=agent))
        while self._erase_jobs():
            pass
        # A beat may have copied some meanwhile. Now that Redis has none, it can copy no more.
        self._erase_archived(Match(agent=agent), are_counted=False)
        self._erase_traces()
        erasure = Erasure(self._had_record, len(self._routines), self._jobs)
        if erasure.agent or erasure.routines or erasure.jobs:
            store.history.note_change("agent erased", "an agent")
        if store.archive:
            store.archive.database.wipe_deleted()
        return erasure

    def _restart_syncs(self) -> None:
        """One that is under way may have read the agent before the application deleted it."""
        sources = self._store.sources
        for name, source in sources.stored().items():
            (recent,) = self._store.history.recent([names.SOURCE + name], 3)
            if sources.has_edits(name) or any(job["state"] in UNFINISHED for job in recent):
                sources.begin(name, source.of, source.edit_at)
                sources.request([name])

    def _stop_work(self) -> None:
        store, agent = self._store, self._agent
        store.traces.blank_in_fan_outs(agent)
        while (outcome := store.agents.delete(agent, is_erased=True)) == "owner":
            owned = store.listing.owned_by(agent)
            store.timers.remove(owned)
            store.listing.disown(agent, owned)
        self._had_record = outcome == "deleted"
        for page in store.agent_jobs.pages(agent):
            store.agent_jobs.stop(page, _REASON)
        self._erase_routines(store.traces.removed_routines(agent))

    def _erase_routines(self, ids: Collection[str]) -> None:
        """Finish off those that have been removed. One that another agent has now is that agent's."""
        store = self._store
        for page in batched(set(ids) - self._routines, PAGE):
            stored = zip(page, store.timers.read(page), store.traces.last_owners(page), strict=True)
            gone = {id for id, found, owner in stored if not found.entry and owner in (None, self._agent)}
            if not gone:
                continue
            self._routines |= gone
            self._scrub_audit(())
            for id in gone:  # A message that found no record has left one with no agent.
                for jobs in map(store.history.read, batched(store.history.walk("routine", id), PAGE)):
                    store.agent_jobs.erase([(job["id"], False) for job in jobs if "agent" not in job])
                self._erase_archived(Match(routine=id, has_agent=False), are_counted=False)
            if store.archive:
                store.archive.remove_waivers(gone)
            store.timers.remove(list(gone))  # What a source has retired keeps its memory until then.
            store.traces.of_routines(gone)

    def _erase_jobs(self) -> bool:
        """Return whether Redis had any."""
        store, before = self._store, self._jobs
        for page in store.agent_jobs.pages(self._agent):
            jobs = store.agent_jobs.stop(page, _REASON)
            self._erase_what_they_name(jobs)
            store.agent_jobs.erase([(job["id"], False) for job in jobs])
            self._uncount(jobs)
        return self._jobs > before

    def _erase_archived(self, match: Match, *, are_counted: bool = True) -> None:
        store, archive = self._store, self._store.archive
        while archive:
            if are_counted:
                self._erase_what_they_name(archive.find(match, "slot", PAGE))
            with archive.database.writing() as (connection, _):
                jobs = [job for job, _ in archive.remove(connection, match, PAGE)]
            if are_counted:
                live = {job["id"] for job in store.history.read([job["id"] for job in jobs])}
                self._uncount([job for job in jobs if job["id"] not in live])
            if len(jobs) < PAGE:
                return

    def _erase_what_they_name(self, jobs: Sequence[StoredJob]) -> None:
        self._erase_routines({job["routine"] for job in jobs if is_of_own_routine(job)})
        self._shared_routines |= {job["routine"] for job in jobs} - self._routines
        for routine, error in {(job["routine"], job["error"]) for job in jobs if "error" in job}:
            self._store.traces.drop_error(routine, error)
        self._scrub_audit({job["id"] for job in jobs})

    def _uncount(self, jobs: Sequence[StoredJob]) -> None:
        """A fan-out goes on as if it had never been for this agent. Otherwise its records would seem lost."""
        store, archive = self._store, self._store.archive
        self._jobs += len(jobs)
        orphans = store.agent_jobs.uncount(
            self._agent, [(job["parent"], job["state"]) for job in jobs if "parent" in job]
        )
        if archive and orphans:
            with archive.database.writing() as (connection, _):
                rows = archive.remove(connection, Match(ids=[parent for parent, _ in orphans]), PAGE)
                for parent, _ in rows:
                    erased = Counter(state for id, state in orphans if id == parent["id"])
                    parent["children"] = dict(Counter(parent.get("children") or {}) - erased)
                archive.put(connection, rows)

    def _erase_traces(self) -> None:
        traces, agent = self._store.traces, self._agent
        traces.blank_in_fan_outs(agent)
        traces.remove_from_rolls(agent)
        traces.of_agents({agent})
        traces.revise_hash("sync_reports", self._report_without)
        for id in self._shared_routines:  # It may have owned them once.
            traces.revise_list(
                f"skips:{id}", lambda skip: None if agent in (skip.get("agent"), skip.get("detail")) else skip
            )
        self._scrub_audit(())

    def _report_without(self, report: dict[str, Any]) -> dict[str, Any]:
        named = {id for id, agent in report.get("agents", {}).items() if agent == self._agent}
        rows = {self._agent, *named, *self._routines, *(id.removeprefix(names.FLOW) for id in self._routines)}
        tables = ((name, report[name]) for name in ("problems", "agents") if name in report)
        return report | {name: {id: table[id] for id in table if id not in rows} for name, table in tables}

    def _scrub_audit(self, jobs: Collection[str]) -> None:
        self._store.traces.revise_list("audit", partial(self._change_without, jobs))

    def _change_without(self, jobs: Collection[str], change: dict[str, Any]) -> dict[str, Any] | None:
        """Only ids in their own places count, as an agent's may be a common word or a small number."""
        agent, detail = self._agent, change.get("detail") or ""
        target, others = _AND_MORE.fullmatch(change["target"]).groups()  # type: ignore[union-attr]
        is_about_agent = target == agent and change["action"].startswith(("agent", "sync"))
        if is_about_agent or target == f"agent {agent}" or target in self._routines:
            return change | {"target": f"(erased){others}"} if others else None
        is_named = json.dumps(agent, ensure_ascii=False) in detail or re.search(
            rf"\b(?:agent|slots? for) {re.escape(agent)}(?![\w.@-])", detail
        )
        return None if is_named or any(id in jobs for id in _JOB_ID.findall(detail)) else change
