"""`rt.jobs`: the record of every run."""

from __future__ import annotations

import builtins
import re
import time
from collections.abc import Iterator, Sequence
from functools import cache
from typing import Any, Literal

from routines.api.archived_pages import find_page_in_both, walk_both
from routines.api.job_export import FORMATS, export_lines
from routines.api.job_marks import FAILURES, latest_of, marked
from routines.api.job_ranges import MOST_FILTERED, JobFilter, StateFilter, TimeFilter, find_page
from routines.api.paging import check_page
from routines.api.retrying import CANNOT_RUN, Retrier, latest_failures, refused, retry_each
from routines.definitions.catalog import Catalog
from routines.definitions.planner import Planner
from routines.definitions.requests import keyed_id
from routines.errors import Conflict, InvalidInput, NotFound, WaitTimeout
from routines.model.actor import current_actor
from routines.model.calls import Call
from routines.model.checks import check_id, check_text, from_json
from routines.model.excerpts import value_text
from routines.model.masking import mask, secrets_in
from routines.model.names import FLOW, TASK, pack_id
from routines.model.records import JobRecord, Page, Retries, RetryPlan
from routines.model.specs import Id
from routines.model.states import ENDED, TRAITS, Kind, State, StateName, Trigger
from routines.model.stored_job import StoredJob
from routines.model.words import counted, some
from routines.publish.results import revoke_results
from routines.publish.sender import Sender
from routines.schedule.values import Moment, choice, flag, moment, to_datetime
from routines.store import Store
from routines.worker.cancelling import cancel_with_children

RETRIABLE = tuple(state for state in ENDED if state != State.SUCCEEDED)
_DEEPEST_OFFSET = 100_000
_IN_BRACKETS = re.compile(r"\[([^\[\]]+)\]")
_NAMED = re.compile(r"\bjob=([\w-]+)")
_START_OF_ID = re.compile(r"[0-9a-f]{8}[0-9a-f-]{0,27}")


def _unknown(id: str) -> NotFound:
    return NotFound(f"id: no job has the id {check_id('id', id)!r}; retention may have deleted its record")


def _is_for_agents(job: StoredJob) -> bool:
    return job["kind"] == Kind.AGENT or (job["kind"] == Kind.SYSTEM and "children" in job)


def _with_call(details: dict[str, Any], call: Call | None) -> dict[str, Any]:
    """Show the arguments of a task that has yet to start, as its worker will note them."""
    if not (call and (call.args or call.kwargs)):
        return details
    given = {"args": from_json(call.args or "[]"), "kwargs": from_json(call.kwargs or "{}")}
    return {"arguments": value_text(given, mask, secrets_in(given)), **details}


class Jobs:
    """The record of every run."""

    def __init__(self, store: Store, catalog: Catalog, planner: Planner, sender: Sender) -> None:
        self._store = store
        self._catalog = catalog
        self._planner = planner
        self._sender = sender

    def get(self, id: str) -> JobRecord | None:
        """Return the job with its `details`, or None if it is unknown or retention has deleted it."""
        return next(self._with_details(self._store.records.read([check_id("id", id).lower()])), None)

    def require(self, id: str) -> JobRecord:
        """Like `get`, but raise `NotFound`."""
        if job := self.get(id):
            return job
        raise _unknown(id)

    def by_key(self, task: Any, key: Id, *, agent: Id | None = None) -> JobRecord | None:
        """Return the job that was enqueued with this task, `key` and `agent`, or its latest retry, or None.

        `task` is a task or its name, or for a flow's run the routine's id, such as "flow-orders".
        """
        name = check_id("task", getattr(task, "name", task))
        whose, key = None if agent is None else check_id("agent", agent), check_id("key", key)
        if entry := name.startswith(FLOW) and self._store.timers.entry(name):
            id = keyed_id(self._store.namespace, name, whose or entry.definition.agent, key)
        else:
            id = keyed_id(self._store.namespace, TASK + name, whose, key)
        records = self._store.records
        return next(self._with_details(latest_of(records, records.read([id]))), None)

    def find(self, text: str) -> JobRecord:
        """Like `require`, for an id as it is shown: `flow[ID]` or `job=ID` in a log, or its first 8 digits.

        A pack's task id gives the fan-out that the pack belongs to. Raises `Conflict` if several ids start
        with those digits.
        """
        text, history = check_text("id", text, 2000), self._store.records
        found = (*_NAMED.findall(text), *_IN_BRACKETS.findall(text)[::-1], text)
        ids = [id.strip(" '\".…").lower() for id in found]
        for id in ids:
            if records := history.read([id]):
                return next(self._with_details(records))
            if (packed := history.read([pack_id(id)])) and packed[0].get("parent"):
                return self.require(packed[0]["parent"])
        start = next(filter(_START_OF_ID.fullmatch, ids), None)
        matches = history.ids_starting(start) if start else []
        if len(matches) > 1:
            raise Conflict(f"id: several jobs start with {start!r}: {some(matches)}")
        return self.require([*matches, *ids][0])

    def list(
        self,
        *,
        routine: str | None = None,
        agent: Id | None = None,
        parent: str | None = None,
        state: StateFilter | None = None,
        since: Moment | None = None,
        until: Moment | None = None,
        by: TimeFilter = "slot",
        limit: int | None = None,
        offset: int = 0,
    ) -> Page[JobRecord]:
        """Return jobs, newest first. A fan-out's children are listed under their parent and their agent.

        `state` may also be "unfinished", or "open" for the failures that no retry has taken over. `routine`
        with `state` finds children too. `since` and `until` choose the slots from the one moment on, and
        before the other, or with `by="end"` the jobs that ended then. With no `limit`, it returns every
        match. With one, a search stops after about 5,000 jobs, and then the page `is_partial`.
        """
        most, store = check_page(limit, offset), self._store
        wanted = JobFilter.read(since, until, by, state, parent=parent, agent=agent, routine=routine)
        if offset > _DEEPEST_OFFSET and not (wanted.owners or wanted.state or wanted.has_range):
            raise InvalidInput(f"offset: over {_DEEPEST_OFFSET:,}; choose a routine, an agent or a state")
        records, total, is_partial = find_page_in_both(
            store, wanted, offset, most, MOST_FILTERED if limit else most
        )
        jobs = self._marked(records, [JobRecord.read(record) for record in records])
        return Page(jobs, total, offset, limit or total, is_partial)

    def export(
        self,
        *,
        routine: str | None = None,
        agent: Id | None = None,
        parent: str | None = None,
        state: StateFilter | None = None,
        since: Moment | None = None,
        until: Moment | None = None,
        by: TimeFilter = "slot",
        children: bool = True,
        format: Literal["jsonl", "csv"] = "jsonl",
    ) -> Iterator[str]:
        """Return a line for each job that matches, with secrets masked.

        Fan-outs' children are included unless `children` is false. It reads the store as you iterate. A bad
        filter raises `InvalidInput` at once.
        """
        wanted = JobFilter.read(since, until, by, state, parent=parent, agent=agent, routine=routine)
        pages = walk_both(self._store, wanted, children=flag("children", children))
        jobs = (job for page in pages for job in self._with_details(page))
        return export_lines(jobs, choice("format", format, FORMATS))

    def counts(self) -> dict[str, int]:
        """Return the number of records in each state."""
        return self._store.history.counts()

    def wait(self, id: str, timeout: float = 60) -> JobRecord:
        """Return the job once it has ended.

        Raises `WaitTimeout`, a `RoutinesError` and a `TimeoutError`, after `timeout` seconds, and `NotFound`
        for an unknown job.
        """
        deadline = time.monotonic() + timeout
        while (job := self.require(id)).ended_at is None:
            if time.monotonic() > deadline:
                raise WaitTimeout(f"the job {job.id} is still {job.status} after {timeout:g} s")
            time.sleep(0.05)
        return job

    def retry(self, id: str) -> str:
        """Do what an ended job left undone, as a new job for the same slot, and return that job's id.

        A flow resumes at the step that failed, and a fan-out runs for the agents that are still owed their
        run. A repeated request returns the same id. Raises `NotFound` for an unknown job, and `Conflict` if
        the work has succeeded or has not stopped, or its agent is paused, inactive or deleted.
        """
        job = self._stored(id)
        return self._retrier(job["routine"]).retry(job)

    def plan_retry(self, id: str) -> RetryPlan:
        """Say what `retry` would do now, or why it would refuse. Raises `NotFound` for an unknown job."""
        try:
            job = self._stored(id)
        except Conflict as error:
            return refused(id, error)
        try:
            return self._retrier(job["routine"]).plan(job)
        except CANNOT_RUN as error:
            return refused(job["id"], error)

    def retry_many(
        self,
        *,
        routine: str | None = None,
        agent: Id | None = None,
        state: State | StateName | None = None,
        since: Moment | None = None,
        until: Moment | None = None,
        by: TimeFilter = "slot",
        ended_by: Moment | None = None,
        dry_run: bool = False,
    ) -> Retries:
        """Retry the jobs that `list` gives for these filters, oldest first, or with `dry_run` count them.

        Without `state`, they are those that failed, partly failed or were lost before they started: a lost
        task that had started may have finished. Give a dry run's `ended_by`
        back, so that later failures are not retried unseen. Raises `InvalidInput` for a bad filter.
        """
        now = self._store.link.now()
        last = now if ended_by is None else min(moment("ended_by", ended_by), now)
        states, end = FAILURES if state is None else [choice("state", state, RETRIABLE)], to_datetime(last)
        chosen = latest_failures(
            job
            for each in states
            for job in self._in_redis(JobFilter.read(since, until, by, each, agent=agent, routine=routine))
            if TRAITS[job.kind].can_be_retried and job.ended_at and job.ended_at <= end
            if state or not (job.state == State.LOST and job.started_at)
        )
        count, left_out, started = retry_each(
            self._store, cache(self._retrier), chosen, states=states, ended_by=last, dry_run=dry_run
        )
        if started:
            target = routine or ("everything" if agent is None else f"agent {agent}")
            self._store.history.note_change("retry", target, counted(count, "run"))
        return Retries(count, left_out, started, end)

    def rerun(self, id: str) -> str:
        """Run an ended job's slot again from the start, even what has succeeded, and return the new job's id.

        A repeated request returns the same id. Raises `NotFound` for an unknown job, and `Conflict` if the
        work has not stopped, its agent is paused, inactive or deleted, or it was given `items`.
        """
        job = self._stored(id)
        return self._retrier(job["routine"]).start(job, is_rerun=True)

    def cancel(self, id: str, *, terminate: bool = False) -> builtins.list[str]:
        """Cancel a job and its unfinished children, and return their ids.

        A plain step that is running runs on, and its job is `stopping` meanwhile. With `terminate`, a prefork
        worker kills its process. Raises `NotFound` for an unknown job, and `Conflict` if it has ended.
        """
        job = self.require(id)
        reason = f"cancelled by {current_actor()}"
        cancelled = cancel_with_children(self._store, job.id, reason, terminate=terminate)
        if not cancelled and (job := self.require(id)).stopping:
            raise Conflict(
                f"id: the job {job.id} is already cancelled, and stopping; terminate it to kill it"
            )
        if not cancelled:
            after = f", and was followed by {job.retried_as}" if job.retried_as else ""
            raise Conflict(f"id: the job {job.id} has already ended as {job.state}{after}")
        revoke_results(self._store, self._catalog.app, [job.id])
        self._store.history.note_change("cancel", job.routine, job.id + (", terminated" if terminate else ""))
        return cancelled

    def _with_details(self, records: Sequence[StoredJob]) -> Iterator[JobRecord]:
        details = self._store.records.details([record["id"] for record in records])
        calls = self._store.enqueued.calls([record for record in records if "started" not in record])
        details = [_with_call(d, calls.get(record["id"])) for record, d in zip(records, details, strict=True)]
        return iter(self._marked(records, [*map(JobRecord.read, records, details)]))

    def _marked(self, records: Sequence[StoredJob], jobs: Sequence[JobRecord]) -> builtins.list[JobRecord]:
        return self._store.read_on(lambda history: marked(history, records, jobs))

    def _in_redis(self, wanted: JobFilter) -> Iterator[JobRecord]:
        everything = check_page(None, 0)
        return map(JobRecord.read, find_page(self._store.history, wanted, 0, everything, everything)[0])

    def _stored(self, id: str) -> StoredJob:
        for record in self._store.history.read([check_id("id", id).lower()]):
            return record
        for record in self._store.records.read([id.strip().lower()]):
            way = f"backfill its slot{'' if _is_for_agents(record) else ' with `force`'}"
            way = "run it anew" if record.get("trigger") in (Trigger.MANUAL, Trigger.ENQUEUE) else way
            raise Conflict(f"id: the job {id} is only in the archive now, which is too late for this; {way}")
        raise _unknown(id)

    def _retrier(self, routine: str) -> Retrier:
        return Retrier(self._store, self._catalog, self._planner, self._sender, routine)
