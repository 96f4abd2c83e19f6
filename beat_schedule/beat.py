"""One beat's life: heartbeat, dispatch, a slice of its maintenance, and sleep. Any number may run."""

import os
import socket
import time
from itertools import chain, islice

from routines import Routines, StoreUnavailable
from routines.definitions.audience import awaited_agents
from routines.signals import logger
from routines.store.link import StoreFull
from routines.store.vitals import SAMPLE
from routines.worker.guard import guard_tasks
from routines.worker.liveness_file import LivenessFile

from .archiver import Archiver
from .boot_hooks import BootHooks
from .deadlines import DeadlineKeeper
from .deployment import Deployment
from .dispatcher import Dispatcher
from .first_boot import FirstBoot
from .maintenance import Maintenance
from .monitor import HealthMonitor
from .pinger import Pinger
from .recovery import Recovery
from .reviewer import Reviewer
from .stopping import stop_put_off
from .syncs import Syncs
from .watchdog import Watchdog


class Beat:
    def __init__(self, routines: Routines, schedule_file: str | None = None) -> None:
        self._store = store = routines.store
        self._catalog = catalog = routines.catalog
        self._planner = planner = routines.planner
        self._sender = sender = routines.sender
        if routines.app.conf.task_always_eager:  # Tasks run here, with no worker to guard them.
            guard_tasks(store, catalog)
        self._id = f"{socket.gethostname()}:{os.getpid()}:{os.urandom(3).hex()}"
        catalog.callbacks.start(timeout=store.settings.lease / 1000)
        store.link.callbacks = catalog.callbacks
        self._liveness = LivenessFile(store.settings)
        self._maintenance = Maintenance()
        self._boot_hooks = BootHooks(store, catalog)
        self._deployment = Deployment(store, catalog, planner, self._id, self._boot_hooks)
        self._first_boot = FirstBoot(store, catalog, planner, self._id, schedule_file)
        self._watchdog = Watchdog(
            store, catalog, planner, sender, self._deployment, self._boot_hooks, self._maintenance
        )
        self._dispatcher = Dispatcher(store, catalog, sender, self._watchdog.mend)
        self._reviewer = Reviewer(store, catalog)
        self._syncs = Syncs(store, catalog, sender, self._id)
        self._pinger = Pinger(store, catalog.callbacks, self._id)
        self._archiver = Archiver(store, self._id)
        self._deadlines = DeadlineKeeper(store, catalog)
        self._recovery = Recovery(store, catalog)
        self._roster = store.roster
        self._epoch: str | None = None
        self._next_heartbeat = self._next_full_retention = 0.0
        self._turned = time.monotonic()
        self._monitor = HealthMonitor(store, catalog, self._id)

    def tick(self) -> None:
        self._liveness.touch()  # A tick that fails, as while Redis is away, is still a sign of life.
        try:
            self._tick()
        except StoreUnavailable as error:
            self._recovery.note_failure()
            self._next_heartbeat = 0
            if isinstance(error, StoreFull):  # It refuses the heartbeat, which would start retention.
                for _ in self._store.retention.trim(in_full=False):
                    pass
            raise

    def _tick(self) -> None:
        if time.monotonic() >= self._next_heartbeat:
            self._heartbeat()
        with stop_put_off():
            idle = self._dispatcher.turn()
        self._turned = time.monotonic()
        has_maintenance = self._maintenance.work(is_idle=idle > 0)
        if idle > 0 and not has_maintenance:
            until = min(self._turned + idle, self._next_heartbeat)
            self._roster.wait_for_wake(max(until - time.monotonic(), 0))

    def reload_code(self) -> None:
        self._deployment.reload()
        self._next_heartbeat = 0

    def leave(self) -> None:
        self._monitor.stop()
        self._archiver.stop()
        self._syncs.leave()
        self._roster.beat_leaves(self._id)

    def _heartbeat(self) -> None:
        if self._epoch is None:
            self._wait_for_survivors()
        info = {
            "host": socket.gethostname(),
            "pid": os.getpid(),
            "broker_error": self._dispatcher.broker_error,
            "archives": bool(self._store.settings.archive_url),
            "archive_error": self._archiver.error,
            "since_turn": round((time.monotonic() - self._turned) * 1000),
            "callbacks": self._catalog.callbacks.problems()[:SAMPLE],
            "conflicts": dict(islice(self._deployment.conflicts.items(), SAMPLE)),
        }
        heartbeat = self._roster.beat_heartbeat(self._id, info, self._deployment.news())
        is_first, is_new_store = self._epoch is None, self._epoch != heartbeat["epoch"]
        self._recovery.note_contact()
        if is_new_store:
            last_turn = self._dispatcher.last_turns.get(self._epoch or "")
            self._recovery.on_new_store(heartbeat, last_turn, has_peers=self._deployment.has_peers)
        self._planner.lost_until = self._recovery.lost_until(heartbeat)
        # Until the agents are back, a local schedule does not know its zones.
        self._dispatcher.holds_local = bool(
            (heartbeat["was_lost"] or self._planner.lost_until) and awaited_agents(self._store, self._catalog)
        )
        if is_new_store:
            self._sender.disconnect()  # A broker in the same Redis has lost its bindings.
            self._first_boot.on_new_store(was_lost=heartbeat["was_lost"])
        self._reviewer.declare_code()
        self._reviewer.count_readers()
        self._deployment.keep_declared(heartbeat, afresh=is_new_store)
        self._dispatcher.own_code = self._deployment.code
        self._dispatcher.foreign_code = self._deployment.foreign
        if is_new_store:
            self._boot_hooks.start()
            self._syncs.on_new_store()
            self._watchdog.sweep_routines()
            self._epoch = heartbeat["epoch"]
        if is_first:
            self._monitor.start()
            self._archiver.start()
            logger.info("Routines is ready: %d routines are declared in code", len(self._deployment.code))
        self._next_heartbeat = time.monotonic() + self._store.settings.heartbeat
        self._syncs.start_requested()
        self._start_retention()
        queues = self._watchdog.make_round(heartbeat)
        if "review" not in self._maintenance:
            pages = chain(self._reviewer.review_waiting(), self._reviewer.review_unread(queues))
            self._maintenance.add("review", pages)
        self._deadlines.keep()
        self._pinger.send_waiting()

    def _start_retention(self) -> None:
        self._maintenance.add("archive", self._archiver.mark())
        if "retention" not in self._maintenance:
            if in_full := time.monotonic() >= self._next_full_retention:
                self._next_full_retention = time.monotonic() + self._store.settings.retention_every / 1000
                if "sources" not in self._maintenance:
                    self._maintenance.add("sources", self._syncs.tidy())
            self._maintenance.add("retention", self._store.retention.trim(in_full=in_full), is_urgent=True)

    def _wait_for_survivors(self) -> None:
        """A Redis that has just started empty may be new, or have lost its data. Older processes know."""
        if (age := self._store.vitals.age_if_empty()) is not None:
            time.sleep(max(2 * self._store.settings.heartbeat - age, 0))
