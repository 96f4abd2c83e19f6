"""Asking how things stand. These only read, and work with beats and workers dead."""

from dataclasses import replace

from routines.api.missing import find_missing
from routines.api.paging import check_page
from routines.definitions.catalog import Catalog
from routines.definitions.known_agents import check_heard_of
from routines.definitions.limits import declared_limits
from routines.diagnostics.demand import LimitUse, QueueDemand, limit_uses, queue_demands
from routines.model.checks import check_id
from routines.model.missing import MissingRuns
from routines.model.records import Explanation, Health
from routines.model.specs import Id
from routines.schedule.values import Moment
from routines.store import Store


class Diagnosis:
    """Health and `why` are imported late, as workers never need them."""

    store: Store
    catalog: Catalog

    def why(self, id: str, at: Moment | None = None, *, agent: Id | None = None) -> Explanation:
        """Explain the routine's latest slot, or its last one at or before `at`.

        `id` may also be a job's, or "task:" and the name of a task that is enqueued.
        With `agent`, it is that agent's share of a per-agent schedule.
        Raises `NotFound` if there is no such routine.
        """
        from routines.diagnostics.why import explain

        return explain(self.store, self.catalog, check_id("id", id), at, _id_or_none("agent", agent))

    def missing(
        self,
        id: str | None = None,
        *,
        agent: Id | None = None,
        since: Moment | None = None,
        until: Moment | None = None,
        limit: int | None = None,
        offset: int = 0,
    ) -> MissingRuns:
        """List each agent and slot that was owed a run and has no success, newest slot first.

        It looks at the routine `id`, at all of one `agent`'s, or at all. The slots are those from `since` up
        to, but not at, `until`. Jobs on demand have no slots: `jobs.list(state="open")` has their failures.
        Raises `NotFound` for an unknown routine or agent, and `ArchiveUnavailable`.
        """
        most, id, agent = check_page(limit, offset), _id_or_none("id", id), _id_or_none("agent", agent)
        page = find_missing(self.store, self.catalog, id, agent, since, until, offset, most)
        if agent and not page.total:
            check_heard_of(self.store, self.catalog, agent)
        return replace(page, limit=limit or page.total)

    def queues(self) -> list[QueueDemand]:
        """Return each queue's demand, by name."""
        return queue_demands(self.store, self.catalog, self.store.wait_lists.count())

    def limits(self) -> list[LimitUse]:
        """Return each limit with its use and the jobs that wait for it."""
        lists = self.store.wait_lists.count() if declared_limits(self.catalog) else []
        return limit_uses(self.store, self.catalog, lists)

    def health(self) -> Health:
        """Check the whole installation. An unreachable Redis is a failed check, not an exception."""
        from routines.diagnostics.health import check_health

        return check_health(self.store, self.catalog)

    def beat_health(self, host: str | None = None) -> Health:
        """Check only that a beat is ticking on a host, by default this one."""
        from routines.diagnostics.health import check_beat

        return check_beat(self.store, self.catalog, host)


def _id_or_none(name: str, id: Id | None) -> str | None:
    return None if id is None else check_id(name, id)
