"""Starting jobs that no timer made."""

import uuid
from collections.abc import Mapping, Sequence
from typing import Any, cast

from routines.definitions.catalog import Catalog
from routines.definitions.describe import no_such_routine
from routines.definitions.planner import Planner
from routines.errors import Conflict, NotAllowed
from routines.model import names
from routines.model.entry import Entry, entry_or_none
from routines.model.states import Kind, Trigger
from routines.model.stored_job import StoredJob
from routines.publish.routing import Routes
from routines.publish.sender import BrokerUnavailable, Outgoing, Sender
from routines.signals import logger
from routines.store import Store
from routines.worker.guard import guard_tasks


def runnable_entry(store: Store, catalog: Catalog, planner: Planner, id: str) -> Entry:
    (stored,) = store.timers.read([id])
    if stored.entry is None and (declaration := catalog.code_declarations().get(id)):
        planner.declare([declaration])  # No beat has run this code yet.
        (stored,) = store.timers.read([id])
    if stored.entry is None:
        raise no_such_routine(store, id)
    entry = entry_or_none(stored.entry)
    if entry is None:
        raise Conflict(f"id: the stored entry of {id!r} cannot be read; declare it again")
    if names.kind_of(id) == "task" and not catalog.is_allowed(entry.definition.task):
        raise NotAllowed(f"task: routines may not run {entry.definition.task!r}")
    return entry


def new_job(id: str, entry: Entry, trigger: Trigger, *, agent: str | None = None, **fields: Any) -> StoredJob:
    """With `agent`, the job is a system schedule's for that agent alone."""
    job = {"id": str(uuid.uuid4()), "routine": id, "gen": entry.generation, "trigger": trigger}
    job.update(kind=Kind.AGENT if agent else names.kind_of(id), agent=agent or entry.definition.agent or None)
    return cast(StoredJob, {name: value for name, value in (job | fields).items() if value is not None})


def launch(
    store: Store,
    catalog: Catalog,
    sender: Sender,
    entry: Entry,
    jobs: Sequence[StoredJob],
    *,
    serial: bool = False,
    change: Mapping[str, str | None] | None = None,
) -> None:
    """Record the jobs and send those that need not wait. What cannot be sent from here, a beat sends.

    `change` goes into the audit log with them, which saves a round trip.
    """
    routine, kind = jobs[0]["routine"], jobs[0]["kind"]
    if catalog.app.conf.task_always_eager:  # The task runs here, with no worker to guard it.
        guard_tasks(store, catalog)
    overlap = "allow" if kind == "agent" else entry.definition.policy.overlap
    is_sendable = kind != "beat" or routine in catalog.beat_schedule[0]
    route = Routes(catalog.app).of(kind, routine, entry.definition, jobs[0].get("agent"))
    for start in range(0, len(jobs), 500):
        page = {job["id"]: job for job in jobs[start : start + 500]}
        ready = store.jobs.create(
            list(page.values()), overlap=overlap, route=route, serial=serial, change=change
        )
        change = None
        try:
            if is_sendable:
                sender.send(
                    [Outgoing(id, kind, routine, entry.definition, page[id].get("agent")) for id in ready]
                )
                continue
        except BrokerUnavailable as error:
            logger.warning("A beat will send the job later: %s", error)
            is_sendable = False
        store.jobs.put_back(ready)
