"""Asking how things stand. These only read, and work with beats and workers dead."""

from routines.definitions.catalog import Catalog
from routines.diagnostics.demand import LimitUse, QueueDemand, limit_uses, queue_demands
from routines.model.checks import check_id
from routines.model.records import Explanation, Health
from routines.schedule.values import Moment
from routines.store import Store


class Diagnosis:
    """Health and `why` are imported late, as workers never need them."""

    store: Store
    catalog: Catalog

    def why(self, id: str, at: Moment | None = None) -> Explanation:
        """Explain the routine's latest slot, or its last one at or before `at`.

        `id` may also be a job's, or "task:" and the name of a task that is enqueued.
        Raises `NotFound` if there is no such routine.
        """
        from routines.diagnostics.why import explain

        return explain(self.store, self.catalog, check_id("id", id), at)

    def queues(self) -> list[QueueDemand]:
        """Return each queue's demand, by name. The cost grows with the agents that have jobs waiting."""
        return queue_demands(self.store, self.catalog)

    def limits(self) -> list[LimitUse]:
        """Return each limit with its use and the jobs that wait for it, at the same cost as `queues`."""
        return limit_uses(self.store, self.catalog)

    def health(self) -> Health:
        """Check the whole installation. An unreachable Redis is a failed check, not an exception."""
        from routines.diagnostics.health import check_health

        return check_health(self.store, self.catalog)

    def beat_health(self, host: str | None = None) -> Health:
        """Check only that a beat is ticking on a host, by default this one."""
        from routines.diagnostics.health import check_beat

        return check_beat(self.store, self.catalog, host)
