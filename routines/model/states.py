"""The kinds of job, their states, and the moves between those. The Lua scripts take theirs from here."""

from enum import StrEnum
from typing import Literal


class Kind(StrEnum):
    """What a job runs. A routine is of one of the first four kinds."""

    FLOW = "flow"
    SYSTEM = "system"
    BEAT = "beat"  # An entry of `beat_schedule`.
    TASK = "task"  # A registered Celery task.
    AGENT = "agent"  # A system schedule, for one agent.
    PASS = "pass"  # One pass over a backlog.


class Trigger(StrEnum):
    """What made a job."""

    SCHEDULE = "schedule"
    MANUAL = "manual"
    RETRY = "retry"
    BACKFILL = "backfill"
    SYNC = "sync"  # A boot or `rt.sync` asked for a source's sync.
    PASS = "pass"
    UNKNOWN = "unknown"  # A message for which the store had no record.


class State(StrEnum):
    """Where a job stands."""

    UNSENT = "unsent"  # Ready, and not yet with the broker.
    QUEUED = "queued"
    RUNNING = "running"
    WAITING = "waiting"  # For its time: jitter, spread or a retry.
    DEFERRED = "deferred"  # By backpressure.
    BLOCKED = "blocked"  # Behind an earlier run, or for its turn or a limit.
    FANNED = "fanned"  # For its children.
    SUCCEEDED = "succeeded"
    PARTIAL = "partial"
    FAILED = "failed"
    CANCELLED = "cancelled"
    LOST = "lost"
    EXPIRED = "expired"
    REFUSED = "refused"
    REJECTED = "rejected"
    SKIPPED = "skipped"


StateName = Literal[
    "unsent",
    "queued",
    "running",
    "waiting",
    "deferred",
    "blocked",
    "fanned",
    "succeeded",
    "partial",
    "failed",
    "cancelled",
    "lost",
    "expired",
    "refused",
    "rejected",
    "skipped",
]
"""A `State` as text, which filters take too."""

PLAIN_KINDS = (Kind.TASK, Kind.BEAT)

# A job may end from any of these, so no script has to know which endings it may meet.
_ONWARD = {
    State.UNSENT: {State.UNSENT, State.QUEUED, State.RUNNING, State.WAITING, State.DEFERRED, State.BLOCKED},
    State.QUEUED: {State.UNSENT, State.RUNNING, State.WAITING},
    State.RUNNING: {State.RUNNING, State.UNSENT, State.QUEUED, State.WAITING, State.FANNED},
    State.WAITING: {State.UNSENT, State.WAITING, State.DEFERRED, State.BLOCKED},
    State.DEFERRED: {State.UNSENT, State.DEFERRED},
    State.BLOCKED: {State.UNSENT},
    State.FANNED: set(),
}
UNFINISHED = tuple(_ONWARD)
ENDED = tuple(state for state in State if state not in UNFINISHED)
TRANSITIONS: dict[str, set[State]] = {
    "new": {State.UNSENT, State.WAITING, State.DEFERRED, State.BLOCKED, *ENDED},
    **{state: {*onward, *ENDED} for state, onward in _ONWARD.items()},
    # Only a plain task comes back from `lost`: its message or its worker turned up after all.
    State.LOST: {State.RUNNING, State.QUEUED, State.SUCCEEDED, State.FAILED},
}
