"""`rt.jobs`: the record of every run."""

from __future__ import annotations

import builtins
import re
import time
from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from typing import Any, Literal

from routines.api.job_export import FORMATS, export_lines
from routines.api.job_ranges import JobFilter, list_range, walk
from routines.api.paging import check_page, read_batches
from routines.api.retrying import CANNOT_RUN, Retrier, latest_failures, refused, retry_each
from routines.definitions.catalog import Catalog
from routines.definitions.planner import Planner
from routines.errors import Conflict, InvalidInput, NotFound, WaitTimeout
from routines.model.actor import current_actor
from routines.model.checks import check_id, check_text
from routines.model.names import pack_id
from routines.model.records import JobRecord, Page, Retries, RetryPlan
from routines.model.specs import Id
from routines.model.states import ENDED, UNFINISHED, Kind, State, StateName
from routines.model.stored_job import StoredJob
from routines.model.words import counted
from routines.publish.sender import Sender
from routines.schedule.values import Moment, choice, moment, to_datetime
from routines.store import Store
from routines.worker.cancelling import cancel_with_children

STATES = tuple(State)
FAILURES = (State.FAILED, State.PARTIAL, State.LOST)
RETRIABLE = tuple(state for state in ENDED if state != State.SUCCEEDED)
MOST_FILTERED = 5_000
_DEEPEST_OFFSET = 100_000
_IN_BRACKETS = re.compile(r"\[([^\[\]]+)\]")


def _unknown(id: str) -> NotFound:
    return NotFound(f"id: no job has the id {check_id('id', id)!r}; retention may have deleted its record")


def _as_running(record: Mapping[str, Any]) -> Mapping[str, Any]:
    """A job that is stopping is listed as running too."""
    return {**record, "state": State.RUNNING} if "stopping" in record else {}


class Jobs:
    """The record of every run."""

    def __init__(self, store: Store, catalog: Catalog, planner: Planner, sender: Sender) -> None:
        self._store = store
        self._catalog = catalog
        self._planner = planner
        self._sender = sender

    def get(self, id: str) -> JobRecord | None:
        """Return the job with its `details`, or None if it is unknown or retention has deleted it."""
        return next(self._with_details(self._store.history.read([check_id("id", id).lower()])), None)

    def require(self, id: str) -> JobRecord:
        """Like `get`, but raise `NotFound`."""
        if job := self.get(id):
            return job
        raise _unknown(id)

    def find(self, text: str) -> JobRecord:
        """Like `require`, for an id as Celery's log and Flower show it, such as `flow[ID]`.

        A pack's task id gives the fan-out that the pack belongs to.
        """
        text = check_text("id", text, 2000)
        ids = [*_IN_BRACKETS.findall(text)[::-1], text]
        for id in (id.strip(" '\"").lower() for id in ids):
            if found := self._store.history.read([id]):
                return next(self._with_details(found))
            if (packed := self._store.history.read([pack_id(id)])) and packed[0].get("parent"):
                return self.require(packed[0]["parent"])
        return self.require(ids[0])

    def list(
        self,
        *,
        routine: str | None = None,
        agent: Id | None = None,
        parent: str | None = None,
        state: State | StateName | None = None,
        since: Moment | None = None,
        until: Moment | None = None,
        limit: int | None = None,
        offset: int = 0,
    ) -> Page[JobRecord]:
        """Return jobs, newest first. A fan-out's children are listed under their parent and their agent.

        With no `limit`, it returns every match. With one, and more than one filter, only the latest 5,000
        jobs of the parent, agent or routine are searched. `routine` with `state` finds children too.
        `since` and `until` choose the slots from the one moment on, and before the other.
        """
        most = check_page(limit, offset)
        history = self._store.history
        wanted = JobFilter.read(since, until, state, parent=parent, agent=agent, routine=routine)
        filters, depth = dict(wanted.fields), MOST_FILTERED if limit else most
        in_state = filters.pop("state", None)
        if since is not None or until is not None:
            records, total = list_range(history, wanted, offset, most, depth)
        elif not filters:
            if offset > _DEEPEST_OFFSET and state is None:
                raise InvalidInput(f"offset: over {_DEEPEST_OFFSET:,}; choose a routine, an agent or a state")
            ids, total = history.ids_in(in_state, offset, most)
            records = read_batches(history.read, ids)
        elif len(filters) == 1 and state is None:
            ids, total = history.ids_of(*filters.popitem(), offset, most)
            records = read_batches(history.read, ids)
        else:
            ids, _ = history.ids_of(*next(iter(filters.items())), 0, depth)
            records = read_batches(history.read, ids)
            if filters.keys() == {"routine"} and in_state:
                records = self._with_children(records, in_state, depth)
            fields = wanted.fields.items()
            matches = [job for job in records if fields <= job.items() or fields <= _as_running(job).items()]
            records, total = matches[offset : offset + most], len(matches)
        return Page([JobRecord.read(record) for record in records], total, offset, limit or total)

    def export(
        self,
        *,
        routine: str | None = None,
        agent: Id | None = None,
        parent: str | None = None,
        state: State | StateName | None = None,
        since: Moment | None = None,
        until: Moment | None = None,
        format: Literal["jsonl", "csv"] = "jsonl",
    ) -> Iterator[str]:
        """Return a line for each job that matches, fan-outs' children included, with secrets masked.

        It reads the store as you iterate. A bad filter raises `InvalidInput` at once.
        """
        wanted = JobFilter.read(since, until, state, parent=parent, agent=agent, routine=routine)
        jobs = (job for page in walk(self._store.history, wanted) for job in self._with_details(page))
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
        job = self._stored(id)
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
        ended_by: Moment | None = None,
        dry_run: bool = False,
    ) -> Retries:
        """Retry the jobs that `list` gives for these filters, oldest first, or with `dry_run` count them.

        Without `state`, they are those that failed, partly failed or were lost. Give a dry run's `ended_by`
        back, so that later failures are not retried unseen. Raises `InvalidInput` for a bad filter.
        """
        now = self._store.link.now()
        last = now if ended_by is None else min(moment("ended_by", ended_by), now)
        states, end = FAILURES if state is None else [choice("state", state, RETRIABLE)], to_datetime(last)
        chosen = latest_failures(
            job
            for each in states
            for job in self.list(routine=routine, agent=agent, state=each, since=since, until=until)
            if job.kind != Kind.PASS and job.ended_at and job.ended_at <= end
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
            raise Conflict(f"id: the job {job.id} has already ended as {job.state}")
        self._store.history.note_change("cancel", job.routine, job.id + (", terminated" if terminate else ""))
        return cancelled

    def _with_details(self, records: Sequence[StoredJob]) -> Iterator[JobRecord]:
        return map(JobRecord.read, records, self._store.history.details([record["id"] for record in records]))

    def _stored(self, id: str) -> StoredJob:
        for record in self._store.history.read([check_id("id", id).lower()]):
            return record
        raise _unknown(id)

    def _retrier(self, routine: str) -> Retrier:
        return Retrier(self._store, self._catalog, self._planner, self._sender, routine)

    def _with_children(
        self, records: Sequence[Mapping[str, Any]], state: str, room: int
    ) -> builtins.list[Any]:
        """Add the children of the fan-outs that have some in this state, up to the limit of a search."""
        found = []
        for record in records:
            found.append(record)
            is_among = record.get("open") if state in UNFINISHED else state in (record.get("children") or ())
            for page in self._store.history.children(record["id"]) if is_among and room > 0 else ():
                found += page
                if (room := room - len(page)) <= 0:
                    break
        return found
