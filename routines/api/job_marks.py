"""What only other jobs can tell about a job: that a retry has mended it, or that a child still runs."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from routines.api.paging import read_batches
from routines.definitions.accounts import ALL
from routines.model.missing import faults_of, is_served, takes_over
from routines.model.records import JobRecord
from routines.model.states import ENDED, Kind, State
from routines.model.stored_job import StoredJob
from routines.store.history import History

FAILURES = (State.FAILED, State.PARTIAL, State.LOST)


def marked(history: History, records: Sequence[StoredJob], jobs: Sequence[JobRecord]) -> list[JobRecord]:
    """Return the jobs that were read from these records, with `mended` and a fan-out's `stopping` set."""
    has_cancelled = any(job.state == State.CANCELLED and job.children for job in jobs)
    stopping = Counter(job.get("parent") for job in history.stopping()) if has_cancelled else Counter()
    found = []
    for record, job, latest in zip(records, jobs, latest_of(history, records), strict=True):
        if job.state == State.CANCELLED and (running := stopping[job.id]):
            children = Counter(job.children) + Counter(unfinished=running) - Counter(cancelled=running)
            job = replace(job, stopping=True, ended_at=None, children=dict(children))
        elif job.ended_at and job.state != State.SUCCEEDED and _is_mended(history, record, latest):
            job = replace(job, mended=True)
        found.append(job)
    return found


def still_open(history: History, failures: Sequence[StoredJob]) -> list[StoredJob]:
    """Keep the failures that no later job has taken over. A fan-out's are its children's, unlike a flow's."""
    own = [job for job in failures if not (_has_only_childrens_faults(job) or job["kind"] == Kind.ITEM)]
    return [
        job
        for job, latest in zip(own, latest_of(history, own), strict=True)
        # A retry that was skipped or cancelled has left the work where it was.
        if latest is job
        or (latest["state"] in ENDED and latest["state"] not in FAILURES and not is_served(latest))
    ]


def awaits_children(history: History, job: StoredJob) -> bool:
    """A job that follows a cancelled parent would go on to its next step or `then` without such a child."""
    goes_on = job["state"] == State.CANCELLED and (job["kind"] == Kind.FLOW or "owes_then" in job)
    return goes_on and (bool(job.get("open")) or history.has_stopping_child(job))


def latest_of(history: History, records: Sequence[StoredJob]) -> list[StoredJob]:
    """Follow each job to the last retry or rerun of it that is on record."""
    latest = list(records)
    while later := read_batches(history.read, (job["retried_as"] for job in latest if "retried_as" in job)):
        by_id = {job["id"]: job for job in later}
        latest = [by_id.get(job.get("retried_as", ""), job) for job in latest]
    return latest


def _has_only_childrens_faults(job: StoredJob) -> bool:
    return job["state"] in (State.FAILED, State.PARTIAL) and "error" not in job and bool(faults_of(job))


def _is_mended(history: History, job: StoredJob, latest: StoredJob) -> bool:
    """A fan-out's retry may succeed and leave agents out, and its agents may be retried without it."""
    if not _has_only_childrens_faults(job) and (latest is job or not is_served(latest)):
        return False
    has_left_out = any(map(job.get, ("left_out", "overlapped", "retired")))
    is_for_all = latest.get("makes_up") == ALL or "rerun_of" in latest or takes_over(latest, job)
    if has_left_out and not (is_for_all and is_served(latest)):
        return False
    if not (faults := faults_of(job)):
        return True
    if takes_over(latest, job) and latest["children"].keys() == {State.SUCCEEDED} and is_served(latest):
        return True
    left = sum(faults.values())
    for children in history.ended_children(job, list(faults)):
        if not all(map(is_served, latest_of(history, children))):
            return False
        if (left := left - len(children)) <= 0:
            return True
    return False
