"""Looks for work that should be moving and is not, at a cost that does not grow with the store."""

import time
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from routines.definitions.catalog import Catalog
from routines.definitions.planner import Planner
from routines.definitions.reconcile import Coverage, Reconciler
from routines.publish.sender import Sender
from routines.signals import announce
from routines.store import Store

from .boot_hooks import BootHooks
from .deployment import Deployment
from .lost_messages import LostMessages
from .maintenance import Maintenance

_UNHELPED_PAUSE = 60  # Seconds before a sweep that changed nothing is tried again.
_ROUTINE_SWEEP = 3600  # Faults that leave every size right are found this often.


class Watchdog:
    def __init__(
        self,
        store: Store,
        catalog: Catalog,
        planner: Planner,
        sender: Sender,
        deployment: Deployment,
        boot_hooks: BootHooks,
        maintenance: Maintenance,
    ) -> None:
        self._store = store
        self._catalog = catalog
        self._planner = planner
        self._deployment = deployment
        self._boot_hooks = boot_hooks
        self._maintenance = maintenance
        self._lost_messages = LostMessages(store, sender)
        self._swept: dict[str, tuple[object, float]] = {}
        self._clock_back: str | None = None
        self._are_jobs_ahead = False
        self._next_routine_sweep = 0.0

    def make_round(self, heartbeat: Mapping[str, Any]) -> list[str]:
        """Return the queues in which jobs wait."""
        store = self._store
        backlogs = {name: backlog.attempts for name, backlog in self._catalog.registry.backlogs.items()}
        found = store.upkeep.watch(backlogs=backlogs)
        job_gap, queues = store.upkeep.job_gap_and_queues()

        if found["flow_gap"] < 0 and "names" not in self._maintenance:
            self._boot_hooks.start()
        if heartbeat["clock_back"] and heartbeat["clock_back"] != self._clock_back:
            self._clock_back = heartbeat["clock_back"]
            self.sweep_routines()
            self._are_jobs_ahead = True
        if self._are_jobs_ahead and "jobs" not in self._maintenance:
            self._maintenance.add("jobs", self._bring_jobs_back())
        if time.monotonic() > self._next_routine_sweep and "routines" not in self._maintenance:
            self.sweep_routines()

        # Routines that were deleted together with their timers leave only these last two gaps.
        sizes = store.vitals.sizes()
        code_gap = max(len(self._deployment.code) + sizes.flows - sizes.routines, 0)
        gaps = [found["timer_gap"], found["flow_gap"], found["target_gap"], code_gap]
        self._sweep_on("routines", gaps, self._routine_pages)
        self._sweep_on("names", [found["flow_gap"], found["agent_gap"]], store.upkeep.reindex_names)
        self._sweep_on("jobs", [job_gap], store.upkeep.reindex_jobs)
        self._sweep_on("targets", [found["target_gap"]], store.upkeep.recount_targets)
        for name in found["unindexed_backlogs"]:
            if f"backlog {name}" not in self._maintenance:
                self._maintenance.add(f"backlog {name}", store.backlogs.recover_strays(name))
        if found["lost_pauses"]:
            store.upkeep.note_damage("pauses were deleted from the store, so what was paused runs again")
        if found["agent_gap"] < 0:
            store.upkeep.note_damage("agents were deleted from the store, and must be saved again")
        if job_gap < 0:
            store.upkeep.note_damage("job records were deleted from the store, so some runs may be missing")
        self._lost_messages.look(queues, heartbeat["now"])
        return list(queues)

    def sweep_routines(self) -> None:
        self._next_routine_sweep = 0.0  # So that it starts again if an outage breaks it off.
        self._maintenance.add("routines", self._routine_pages())

    def mend(self, ids: list[str]) -> None:
        self._report(self._reconciler().check(ids))

    def _sweep_on(self, name: str, gaps: list[int], pages: Callable[[], Iterator[object]]) -> None:
        if not any(gaps):
            self._swept.pop(name, None)
        elif name not in self._maintenance:
            last_gaps, when = self._swept.get(name, (None, 0.0))
            if gaps != last_gaps or time.monotonic() - when > _UNHELPED_PAUSE:
                self._maintenance.add(name, self._noting(name, gaps, pages()))

    def _noting(self, name: str, gaps: list[int], pages: Iterator[object]) -> Iterator[object]:
        yield from pages
        self._swept[name] = gaps, time.monotonic()

    def _bring_jobs_back(self) -> Iterator[None]:
        yield from self._store.upkeep.reindex_jobs()
        self._are_jobs_ahead = False

    def _routine_pages(self) -> Iterator[None]:
        checked = 0
        for page in self._reconciler().pages():
            self._report(page)
            checked += page.covered
            yield
        # A large store is swept less often, so that an idle beat stays idle.
        self._next_routine_sweep = time.monotonic() + max(_ROUTINE_SWEEP, checked / 20)

    def _reconciler(self) -> Reconciler:
        return Reconciler(
            self._store, self._catalog, self._planner, self._deployment.code, apply=True, unattended=True
        )

    def _report(self, page: Coverage) -> None:
        repaired = [finding for finding in page.findings if finding.repaired]
        if repaired:
            self._store.upkeep.count_repairs("timer", len(repaired))
        for finding in repaired:
            detail = f"{finding.kind} timer: {finding.detail}"
            event = {"kind": "repair", "detail": detail, "routine": finding.routine}
            announce(self._catalog.app, event, self._catalog.callbacks)
