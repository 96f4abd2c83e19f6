"""The Python API. The CLI, the HTTP API and the dashboard are thin faces over it."""

import gc
import os
import sys
from typing import Any

from celery import Celery, current_app, signals

from routines.api.agents import Agents
from routines.api.backlogs import Backlogs
from routines.api.commands import Commands
from routines.api.decorators import Decorators
from routines.api.diagnosis import Diagnosis
from routines.api.enqueuing import Enqueuing
from routines.api.flows import Flows
from routines.api.jobs import Jobs
from routines.api.moving import Moving
from routines.api.on_demand import OnDemand
from routines.api.queries import Queries
from routines.api.scheduler_choice import check_scheduler, select_scheduler
from routines.api.shared import shared
from routines.api.sources import Sources
from routines.api.stats import Stats
from routines.celery_internals.periodic_tasks import watch_unnamed_entries
from routines.celery_internals.spawning import spawn_with_own_app
from routines.celery_internals.startup import check_worker, exit_on_mistake
from routines.celery_internals.tracing import rebuild_tracers
from routines.definitions.catalog import Catalog
from routines.definitions.planner import Planner
from routines.errors import InvalidInput
from routines.integrations import CALLBACK_WRAPPERS, JOB_WRAPPERS
from routines.model.settings import Settings
from routines.publish.sender import Sender
from routines.signals import repaired
from routines.store import Store
from routines.worker.abandoned import report_if_abandoned
from routines.worker.guard import guard_tasks
from routines.worker.logs import follow_logging
from routines.worker.shutdown import share_with_spawned
from routines.worker.tasks import add_tasks, prepare_for_jobs


class Routines(Decorators, Commands, Enqueuing, Queries, Diagnosis, Moving):
    """Selects the scheduler for a Celery app and adds the library's tasks. It does no I/O.

    `app` is the Celery app. Raises `InvalidInput` if it already has its `Routines`.
    """

    def __init__(self, app: Celery) -> None:
        if hasattr(app, "routines"):
            raise InvalidInput("app: it already has its Routines; import that one, or use app.routines")
        self.app = app
        self.settings = Settings(app)
        self.store = store = Store(app, self.settings)
        self.catalog = catalog = Catalog(app, self.settings)
        catalog.job_wrappers += JOB_WRAPPERS
        catalog.callbacks.wrappers += CALLBACK_WRAPPERS
        store.link.import_receivers = lambda: catalog.registry  # A web process may not have them yet.
        shared._attach(catalog)
        self.planner = planner = Planner(store)
        self.sender = sender = Sender(store, catalog)
        self.on_demand = OnDemand(store, catalog, sender)
        self.agents = Agents(store, catalog)
        self.flows = Flows(store, catalog, planner, self, self.on_demand)
        self.jobs = Jobs(store, catalog, planner, sender)
        self.backlogs = Backlogs(store, catalog)
        self.sources = Sources(store, catalog)
        self.stats = Stats(store)
        app.routines = self
        watch_unnamed_entries(app)
        if app.configured:
            self._select_scheduler()
        app.on_after_configure.connect(self._select_scheduler)
        add_tasks(store, catalog, sender, self.run)
        signals.import_modules.connect(self._on_import_modules, sender=app)
        signals.worker_init.connect(self._on_worker_init)
        signals.worker_process_init.connect(self._on_worker_process_init)
        signals.beat_init.connect(self._on_beat_init)

    def sync(self, *names: str) -> bool:
        """Ask for a sync of these sources, or of all, without waiting for it. Calls coalesce.

        If Redis is down it returns False, and the sources sync on their interval. Raises `NotFound` for an
        unknown source.
        """
        return self.sources._try_request(names)

    def _select_scheduler(self, **_: Any) -> None:
        """Set earlier, it would be lost in a reload, or count as a mix of old and new setting names."""
        select_scheduler(self.app)

    def _on_import_modules(self, **_: Any) -> None:
        if _is_spawned():  # It sets up its log before `worker_process_init`.
            follow_logging()
        if "django_celery_beat.models" in sys.modules:  # Celery's own receiver has set Django up by now.
            from routines.importers.django_source import add_django_source

            add_django_source(self.store, self.catalog)

    def _on_worker_init(self, sender: Any, **_: Any) -> None:
        if sender.app is self.app:
            check_worker(self.app)
            with exit_on_mistake("worker"):
                self.settings.load()
            # They import Celery's worker, which other processes can spare.
            from routines.worker.heartbeat import WorkerHeartbeat
            from routines.worker.liveness import WorkerLiveness

            self.app.steps["consumer"].add(WorkerHeartbeat)
            self.app.steps["worker"].add(WorkerLiveness)
            self.store.link.may_upgrade = False  # The heartbeat has a link of its own, which does.
            guard_tasks(self.store, self.catalog)
            prepare_for_jobs()
            spawn_with_own_app(self.app, share_with_spawned)

    def _on_worker_process_init(self, sender: Any, **_: Any) -> None:
        if any(system.is_async for system in self.catalog.declared.systems.values()):
            # A collection that went through all that is imported would stall every job of a pack.
            gc.freeze()
        if _is_spawned():  # It has had no `worker_init`.
            self.store.link.may_upgrade = False
            guard_tasks(self.store, self.catalog)
            rebuild_tracers(current_app, sender)

    def _on_repair(self, detail: str, job: str | None, **_: Any) -> None:
        if job and detail == "expired lease":
            report_if_abandoned(self.store, self.catalog, job)

    def _on_beat_init(self, sender: Any, **_: Any) -> None:
        repaired.connect(self._on_repair, sender=self.app)
        if sender.app is self.app:
            check_scheduler(sender, self.store, self.catalog)
            gc.freeze()  # Or a burst would spend a thirtieth of its time going through all that is imported.


def _is_spawned() -> bool:
    return bool(os.environ.get("FORKED_BY_MULTIPROCESSING"))
