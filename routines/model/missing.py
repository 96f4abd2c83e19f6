"""Runs that were owed and have no success."""

from dataclasses import dataclass
from datetime import datetime
from typing import Literal

from routines.model.names import RETIRED, SWITCHED_OFF
from routines.model.records import JobRecord, Page
from routines.model.states import UNFINISHED, Kind, State
from routines.model.stored_job import StoredJob

MissingReason = Literal[
    "failed",
    "lost",
    "cancelled",
    "paused",
    "disabled",
    "inactive",
    "overlapped",
    "retired",
    "missed",
    "waiting",
    "unknown",
]
"""Why a run that was owed has no success."""

_BY_STATE: dict[str, MissingReason] = {
    State.FAILED: "failed",
    State.PARTIAL: "failed",
    State.REJECTED: "failed",
    State.REFUSED: "failed",
    State.LOST: "lost",
    State.CANCELLED: "cancelled",
    State.EXPIRED: "missed",
}
# For any other reason, a skipped slot was not owed.
_BY_SKIP: dict[str, MissingReason] = {
    "missed": "missed",
    "paused": "paused",
    "overlap": "overlapped",
    "deferred": "overlapped",
    "denied": "failed",
    RETIRED: "retired",
    SWITCHED_OFF: "inactive",
}
_FINE = (State.SUCCEEDED, State.SKIPPED)
_NO_LONGER_OWED = "the routine "  # It was deleted, or has passed to another agent.


@dataclass(frozen=True)
class MissingRun:
    """One slot that has not succeeded for one agent.

    `agent` is None for a routine that has none, or where it is not known who was left out. `job` is the
    latest for that work, if there was any.
    """

    routine: str
    agent: str | None
    slot: datetime
    reason: MissingReason
    job: JobRecord | None


@dataclass(frozen=True)
class MissingRuns(Page[MissingRun]):
    """A page of missing runs. `known_since` is set if the records do not cover the whole range.

    Runs may then be missing from before that time too.
    """

    known_since: datetime | None = None


def reason_of_skip(reason: str) -> MissingReason | None:
    return _BY_SKIP.get(reason.partition(" with job ")[0])


def is_served(job: StoredJob) -> bool:
    return job["state"] == State.SUCCEEDED or "completed" in job


def is_under_way(job: StoredJob) -> bool:
    return job["state"] in UNFINISHED or "stopping" in job


def children_made(fan_out: StoredJob) -> int:
    return sum(fan_out["children"].values()) + fan_out.get("open", 0) - fan_out.get("unmade", 0)


def faults_of(fan_out: StoredJob) -> dict[str, int]:
    """Count the children that have ended badly, by state."""
    children = fan_out.get("children") if fan_out["kind"] == Kind.SYSTEM else None
    return {state: count for state, count in (children or {}).items() if state not in _FINE}


def takes_over(later: StoredJob, earlier: StoredJob) -> bool:
    """Whether the counts show that a slot's next fan-out is for every agent that the one before left owed.

    A retry or a make-up is for none but those, so it has them all if it has as many.
    """
    if not (later.get("retry_of") == earlier["id"] or "makes_up" in later) or "rerun_of" in later:
        return False
    if not ("left_out" in earlier and "children" in later) or earlier.get("open") or "retired" in later:
        return False
    if "switched_off" in earlier:
        return False
    owed = sum(faults_of(earlier).values()) + earlier["left_out"]
    owed += earlier.get("overlapped", 0) + earlier.get("retired", 0)
    return 0 < owed == sum(later["children"].values()) + later.get("open", 0)


def reason_of_job(job: StoredJob) -> MissingReason | None:
    """Return why a job has left its work undone, or None if it has done it or was excused."""
    state, reason = job["state"], job.get("reason", "")
    if is_served(job) or (state == State.REFUSED and reason.startswith(_NO_LONGER_OWED)):
        return None
    if is_under_way(job):
        return "paused" if job.get("waits_for", "").startswith("pause\t") else "waiting"
    if state == State.SKIPPED and reason == "disabled" and "parent" in job and "started" not in job:
        return "disabled"  # Its slot had come, and other agents may have had it.
    if state == State.SKIPPED:  # Once it has started, the reason is that of its own `Skip`.
        return reason_of_skip(reason) if reason in (RETIRED, SWITCHED_OFF) or "started" not in job else None
    return _BY_STATE[state]
