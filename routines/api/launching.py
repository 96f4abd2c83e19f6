"""Starting jobs that no timer made."""

import uuid
from collections.abc import Sequence
from typing import Any, cast

from routines.definitions.catalog import Catalog
from routines.definitions.describe import no_such_routine
from routines.definitions.planner import Planner
from routines.definitions.source_edits import put_ahead_of_sync
from routines.errors import Conflict, NotAllowed
from routines.model import names
from routines.model.batches import batched
from routines.model.entry import Entry, entry_or_none
from routines.model.states import Kind, Trigger
from routines.model.stored_job import StoredJob
from routines.publish.routing import Routes
from routines.publish.sender import BrokerUnavailable, Outgoing, Sender
from routines.signals import logger
from routines.store import Store
from routines.store.jobs import Ready
from routines.worker.guard import guard_tasks

NO_ROOM = "large checkpoints are at their limit; try again when some flows have ended"


def runnable_entry(store: Store, catalog: Catalog, planner: Planner, id: str) -> Entry:
    (stored,) = store.timers.read([id])
    if stored.entry is None:
        if declaration := catalog.code_declarations().get(id):
            planner.declare([declaration])  # No beat has run this code yet.
        else:
            put_ahead_of_sync(store, catalog, id)
        (stored,) = store.timers.read([id])
    if stored.entry is None:
        raise no_such_routine(store, id)
    entry = entry_or_none(stored.entry)
    if entry is None:
        raise Conflict(f"id: the stored entry of {id!r} cannot be read; declare it again")
    if names.kind_of(id) == Kind.TASK and not catalog.is_allowed(entry.definition.task):
        raise NotAllowed(f"task: routines may not run {entry.definition.task!r}")
    return entry


def new_job(id: str, entry: Entry, trigger: Trigger, *, agent: str | None = None, **fields: Any) -> StoredJob:
    """With `agent`, the job is a system schedule's for that agent alone."""
    job = {"id": str(uuid.uuid4()), "routine": id, "gen": entry.generation, "trigger": trigger}
    job.update(kind=Kind.AGENT if agent else names.kind_of(id), agent=agent or entry.definition.agent or None)
    return cast(StoredJob, {name: value for name, value in (job | fields).items() if value is not None})


def routed(catalog: Catalog, entry: Entry, job: StoredJob) -> StoredJob:
    route = Routes(catalog).of(job["kind"], job["routine"], entry.definition, job.get("agent"))
    return cast(StoredJob, {**job, **route})


def overlap_of(entry: Entry, job: StoredJob) -> str:
    return "allow" if job["kind"] == Kind.AGENT else entry.definition.policy.overlap


def launch(
    store: Store, catalog: Catalog, sender: Sender, entry: Entry, jobs: Sequence[StoredJob], *, serial: bool
) -> None:
    """Record the jobs and send those that need not wait."""
    is_sendable = True
    for batch in batched(jobs, 500):
        page = [routed(catalog, entry, job) for job in batch]
        ready = store.jobs.create(page, overlap=overlap_of(entry, jobs[0]), serial=serial)
        if ready and is_sendable:
            is_sendable = send(store, catalog, sender, entry, ready)
        elif ready:
            store.jobs.put_back([job["id"] for job in ready])


def send(store: Store, catalog: Catalog, sender: Sender, entry: Entry, jobs: Sequence[Ready]) -> bool:
    """Send recorded jobs of one routine, as `send_now` does."""
    return send_now(store, catalog, sender, [Outgoing.of(job, entry.definition) for job in jobs])


def send_now(store: Store, catalog: Catalog, sender: Sender, jobs: Sequence[Outgoing]) -> bool:
    """Send recorded jobs. Return False if they cannot go from here, and are left to a beat."""
    if catalog.app.conf.task_always_eager:  # The task runs here, with no worker to guard it.
        guard_tasks(store, catalog)
    try:
        if jobs[0].kind != Kind.BEAT or jobs[0].routine in catalog.beat_schedule[0]:
            sender.send(jobs)
            return True
    except BrokerUnavailable as error:
        logger.warning("A beat will send the job later: %s", error)
    store.jobs.put_back([job.id for job in jobs])
    return False
