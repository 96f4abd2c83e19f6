"""A deleted agent's jobs stay under its id until another takes that. They then get a name of their own."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from routines.model.match import Match
from routines.model.names import derived_id, is_code
from routines.model.states import Kind
from routines.model.stored_job import StoredJob
from routines.schedule.values import to_datetime
from routines.store.agent_jobs import PAGE, AgentJobs
from routines.store.link import under
from routines.store.scripts import StorePart
from routines.store.timers import TimerStore
from routines.store.traces import Traces

if TYPE_CHECKING:
    from routines.store.archive.rows import Archive

_KEPT_OF_AN_ID = 160  # So that the new name is a valid id too.


class Predecessors(StorePart):
    def set_aside(self, agents: Sequence[str]) -> None:
        """Call it before these agents are saved. A beat does the same in the archive afterwards."""
        link, jobs = self._link, AgentJobs(self._link)
        scores = zip(agents, link.many("ZMSCORE", "deleted_agents", agents), strict=True)
        if not (deleted := {agent: int(float(score)) for agent, score in scores if score}):
            return
        has_archive = link.call("EXISTS", "archive")
        for agent, moment in deleted.items():
            for page in jobs.pages(agent):
                old = jobs.stop([job for job in page if job["created"] <= moment], "its agent was deleted")
                jobs.erase(
                    [(job["id"], new) for job, new in zip(old, self._renamed(old, moment), strict=True)]
                )
            if has_archive:
                link.call("ZADD", "predecessors", moment, agent)
        Traces(link).of_agents(deleted)
        link.call("ZREM", "deleted_agents", *deleted)

    def are_waiting(self) -> bool:
        return bool(self._link.call("EXISTS", "predecessors"))

    def set_aside_in(self, archive: "Archive") -> None:
        """Do a page of the work that `set_aside` has left for the archive."""
        with archive.database.writing() as (connection, _):
            if not (first := self._link.call("ZRANGE", "predecessors", 0, 0, "WITHSCORES")):
                return
            agent, moment = first[0], int(float(first[1]))
            rows = archive.remove(connection, Match(agent=agent, created_by=moment), PAGE)
            renamed = self._renamed([job for job, _ in rows], moment)
            archive.put(connection, [(new, details) for new, (_, details) in zip(renamed, rows, strict=True)])
        if len(rows) < PAGE:
            self._link.call("ZREM", "predecessors", agent)

    def forget_old(self) -> None:
        """Forget some of the agents that were deleted long ago, once no job of theirs is left anywhere."""
        link = self._link
        if not link.call("EXISTS", "archive"):
            span = 0, link.now() - link.settings.keep_jobs_for
            old = link.call("ZRANGEBYSCORE", "deleted_agents", *span, "LIMIT", 0, 1000)
            sizes = link.send(*(link.command("ZLEXCOUNT", "history", *under(f"a:{id}\t")) for id in old))
            if gone := [id for id, size in zip(old, sizes, strict=True) if not size]:
                link.call("ZREM", "deleted_agents", *gone)

    def _renamed(self, jobs: Sequence[StoredJob], deleted_at: int) -> list[StoredJob]:
        suffix = f" (deleted {to_datetime(deleted_at):%Y-%m-%dT%H:%M:%SZ})"
        entries = TimerStore(self._link).entries([job["routine"] for job in jobs])
        renamed = [job.copy() for job in jobs]
        for job in renamed:
            entry = entries.get(job["routine"])
            if is_of_own_routine(job) and (not entry or entry.definition.agent == job["agent"]):
                job["routine"] = job["routine"][:_KEPT_OF_AN_ID] + suffix
            job["agent"] = job["agent"][:_KEPT_OF_AN_ID] + suffix
            if "key" in job:  # Or the new agent's job with that key would be taken for a repeat.
                job["id"] = derived_id(job["id"] + suffix)
            job.pop("kept", None)
            job.pop("call", None)
        return renamed


def is_of_own_routine(job: StoredJob) -> bool:
    """Whether the job's agent owned its routine when it was made."""
    return not (is_code(job["routine"]) or job["kind"] == Kind.CALL or "is_guest" in job)
