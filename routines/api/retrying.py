"""Following an ended job with a retry or a rerun, and saying beforehand what that would do."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cached_property
from typing import cast

from routines.api.job_marks import awaits_children, latest_of
from routines.api.launching import NO_ROOM, new_job, routed, runnable_entry, send_now
from routines.api.paging import read_batches
from routines.definitions.catalog import Catalog
from routines.definitions.declarations import allowed_task
from routines.definitions.owed_agents import OWED, is_gone, supplied_agents, weigh
from routines.definitions.planner import Planner
from routines.errors import Conflict, NotAllowed, NotFound
from routines.model import names
from routines.model.calls import Call
from routines.model.checks import error_text
from routines.model.entry import Definition, Entry
from routines.model.records import JobRecord, RetryPlan
from routines.model.states import Kind, State, Trigger
from routines.model.stored_job import StoredJob
from routines.model.words import tally
from routines.publish.sender import Outgoing, Sender
from routines.store import Store
from routines.store.enqueued import is_on_demand
from routines.store.history import change_record
from routines.store.launches import Launched

_RERUN = "to run it again from the start, use `jobs rerun`"
_ON_DEMAND = ("kind", "agent", "call", "limits", "is_guest")  # What the next job takes from the last.
_REFUSALS = {
    "under way": "the job {id} has not ended, or is still stopping",
    "succeeded": f"the job {{id}} succeeded; {_RERUN}",
    "forgotten": f"retention has deleted the record of the latest run of {{id}}; {_RERUN}",
    "paused": "the agent {agent!r} is paused",
    "inactive": "the agent {agent!r} is inactive",
    names.RETIRED: "the agent {agent!r} has been retired by its source",
    "deleted": "the agent {agent!r} has been deleted",
    "no checkpoint": f"the checkpoint of {{id}} is no longer kept, so a retry would repeat steps; {_RERUN}",
    "no items": "the items that {id} was given are no longer kept; run the flow with them again",
    "no room": NO_ROOM,
    "too many": "too many enqueued jobs wait; see routines_agent_enqueue_limit and routines_enqueue_limit",
}


class Retrier:
    """Serves one request, for one routine. What it reads of the routine, it reads once."""

    def __init__(
        self, store: Store, catalog: Catalog, planner: Planner, sender: Sender, routine: str
    ) -> None:
        if routine.startswith(names.BACKLOG):
            raise Conflict(
                "id: a backlog's next pass comes by itself; to retry its dead items, use `backlogs retry`"
            )
        self._store = store
        self._catalog = catalog
        self._sender = sender
        self._routine = routine
        self._system = catalog.registry.system_of(routine)
        self._planner = planner

    @cached_property
    def _entry(self) -> Entry:
        """Raises `Conflict`, `NotFound` or `NotAllowed` if the routine cannot run."""
        return runnable_entry(self._store, self._catalog, self._planner, self._routine)

    def _call(self, job: StoredJob) -> tuple[Definition, Call | None]:
        """Return what the job runs by. An enqueued task has a call in place of a routine."""
        if job["kind"] != Kind.CALL:
            return self._entry.definition, None
        allowed_task(self._catalog, self._routine.removeprefix(names.TASK))
        if not (call := self._store.enqueued.calls([job]).get(job["id"])):
            raise Conflict(f"id: the arguments of {job['id']} are gone from the store; enqueue it again")
        return call.definition(self._routine, job.get("agent")), call

    def plan(self, job: StoredJob) -> RetryPlan:
        answer = self._ask(job, dry_run=True)
        latest, reason = answer["id"], answer.get("refusal")
        if answer.get("is_repeat"):
            refusal = f"it has been retried as {latest}"
            return RetryPlan(latest, 0, {"retried": 1}, resumes=False, refusal=refusal)
        if reason:
            return RetryPlan(latest, 0, {reason: 1}, resumes=False, refusal=_explain(answer, job))
        if not self._is_fan_out(job):
            return RetryPlan(latest, 1, {}, resumes=bool(answer.get("resumes")), refusal=None)
        left_out = weigh(self._store, latest, self._supplied, stored_agents=self._has_stored_agents(job))
        count = left_out.pop(OWED, 0) or sum(
            "owes_then" in last for last in self._store.history.read([latest])
        )
        why_none = f"no agent is left to retry ({left_out_text(left_out) or 'none has failed'}); {_RERUN}"
        return RetryPlan(latest, count, dict(left_out), resumes=False, refusal=None if count else why_none)

    def retry(self, job: StoredJob) -> str:
        if self._is_fan_out(job):
            if job["state"] == State.CANCELLED:  # Its cancel may have been cut short.
                list(self._store.fan_outs.make_children(job["id"]))
            if (plan := self.plan(job)).refusal and "retried" not in plan.left_out:
                raise Conflict(f"id: {plan.refusal}")
        return self.start(job)

    def start(self, job: StoredJob, *, is_rerun: bool = False, is_audited: bool = True) -> str:
        answer = self._ask(job, is_rerun=is_rerun, is_audited=is_audited)
        if "refusal" in answer:
            raise Conflict(f"id: {_explain(answer, job)}")
        if "ready" in answer:
            send_now(
                self._store, self._catalog, self._sender, [Outgoing.of(answer["ready"], *self._call(job))]
            )
        return answer["id"]

    def _next(self, job: StoredJob, is_rerun: bool) -> StoredJob:
        agent = job.get("agent") if job["kind"] == Kind.AGENT else None
        trigger = Trigger.MANUAL if is_rerun else Trigger.RETRY
        definition, _ = self._call(job)
        entry = Entry(0, 0, definition) if job["kind"] == Kind.CALL else self._entry
        again = new_job(self._routine, entry, trigger, agent=agent, slot=job["slot"], zones=job.get("zones"))
        if job["kind"] == Kind.CALL or ("is_guest" in job and not definition.agent):
            again.update(cast(StoredJob, {name: job.get(name) for name in _ON_DEMAND if name in job}))
        return routed(self._catalog, entry, again)

    def _ask(
        self, job: StoredJob, *, is_rerun: bool = False, dry_run: bool = False, is_audited: bool = False
    ) -> Launched:
        if job["kind"] == Kind.ITEM:
            raise Conflict(f"id: an item is run again by a retry of its flow's job, {job['parent']}")
        (last,) = latest_of(self._store.history, [job])
        if awaits_children(self._store.history, last):
            return {"id": last["id"], "refusal": "under way"}
        again = self._next(job, is_rerun)
        if job["kind"] != Kind.AGENT and job.get("agent") != again.get("agent") and not is_rerun:
            raise Conflict(f"id: the routine has passed to another agent; {_RERUN}")
        is_alone = job["kind"] == Kind.AGENT and not ("parent" in job or "part_of" in job)
        is_alone |= is_on_demand(job)
        supplied = self._supplied if job["kind"] == Kind.AGENT else None
        change = change_record(
            "rerun" if is_rerun else "retry", self._routine, f"{job['id']} as {again['id']}"
        )
        return self._store.launches.retry(
            job["id"],
            again,
            overlap="allow" if is_alone else self._entry.definition.policy.overlap,
            is_rerun=is_rerun,
            is_fan_out=self._is_fan_out(job) and _may_owe(job),
            stored_agents=self._has_stored_agents(job),
            is_gone=is_gone(job.get("agent", ""), supplied),
            starts_over=job["kind"] == Kind.FLOW and "is_guest" not in job and self._is_overtaken(job),
            dry_run=dry_run,
            change=change if is_audited else None,
        )

    def _is_fan_out(self, job: StoredJob) -> bool:
        return job["kind"] == Kind.SYSTEM and self._entry.definition.fans_out

    def _has_stored_agents(self, job: StoredJob) -> bool:
        """A process that lacks the schedule's code goes by what the fan-out recorded."""
        if job["kind"] not in (Kind.SYSTEM, Kind.AGENT):
            return job["kind"] != Kind.CALL and "is_guest" not in job
        if self._system:
            return self._system.agents is None
        fan_out = self._store.history.read([job.get("parent") or job.get("part_of") or job["id"]])
        return any("stored_agents" in record for record in fan_out)

    def _is_overtaken(self, job: StoredJob) -> bool:
        """A flow that remembers what it has handled leaves a failed run's items to its next run."""
        (job,) = latest_of(self._store.history, [job])
        return "remembers" in job and self._last_success > job.get("started", job["created"])

    @cached_property
    def _last_success(self) -> int:
        (recent,) = self._store.history.recent([self._routine], 100)
        return max((job["since"] for job in recent if job["state"] == State.SUCCEEDED), default=0)

    @cached_property
    def _supplied(self) -> set[str] | None:
        try:
            return supplied_agents(self._system)
        except Exception as error:
            raise Conflict(f"id: the agent source failed: {error_text(error)}") from error


CANNOT_RUN = (Conflict, NotFound, NotAllowed)


def refused(id: str, error: Exception) -> RetryPlan:
    return RetryPlan(id, 0, {"cannot run": 1}, resumes=False, refusal=str(error).partition(": ")[2])


def latest_failures(jobs: Iterable[JobRecord]) -> list[JobRecord]:
    """Leave out those that have been retried, and the agents' jobs that a fan-out among them covers.

    A fan-out stays though it has been retried, as that may have left agents out.
    """
    latest = {job.id: job for job in jobs if (job.children and job.kind == Kind.SYSTEM) or not job.retried_as}
    whole = {(job.routine, job.slot) for job in latest.values() if job.kind == Kind.SYSTEM}
    return [job for job in latest.values() if job.kind != Kind.AGENT or (job.routine, job.slot) not in whole]


def retry_each(
    store: Store,
    retrier_of: Callable[[str], Retrier],
    jobs: Iterable[JobRecord],
    *,
    states: Sequence[str],
    ended_by: int,
    dry_run: bool,
) -> tuple[int, dict[str, int], list[str]]:
    """Return the number of runs, those left out by reason, and the new jobs."""
    count, left_out, started, weighed = 0, Counter[str](), [], set()
    for job in read_batches(store.history.read, [job.id for job in sorted(jobs, key=lambda job: job.slot)]):
        try:
            retrier = retrier_of(job["routine"])
            plan = retrier.plan(job)
            (latest,) = store.history.read([plan.latest]) or [job]
            # What has happened since was not counted for the caller.
            if (
                latest["state"] not in (*states, State.SUCCEEDED)
                or latest["since"] > ended_by
                or plan.latest in weighed
            ):
                continue
            weighed.add(plan.latest)
            if plan.count and not dry_run:
                started.append(retrier.start(job, is_audited=False))
        except CANNOT_RUN as error:
            plan = refused(job["id"], error)
        count += plan.count
        left_out.update(plan.left_out)
    del left_out["succeeded"]  # Those are failures no longer.
    return count, dict(left_out), started


def left_out_text(reasons: Mapping[str, int]) -> str:
    return tally(dict(sorted(reasons.items())))


def _may_owe(fan_out: StoredJob) -> bool:
    return fan_out["state"] != State.SUCCEEDED or "retry_of" in fan_out or "retried_as" in fan_out


def _explain(answer: Launched, job: StoredJob) -> str:
    return _REFUSALS[answer["refusal"]].format(id=answer["id"], agent=job.get("agent"))
