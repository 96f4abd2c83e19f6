"""The kinds of job, their states, and the moves between those. The Lua scripts take theirs from here."""

from enum import StrEnum
from typing import Literal, NamedTuple


class Kind(StrEnum):
    """What a job runs. A routine is of one of the first four kinds."""

    FLOW = "flow"
    SYSTEM = "system"
    BEAT = "beat"  # An entry of `beat_schedule`.
    TASK = "task"  # A registered Celery task.
    CALL = "call"  # An enqueued Celery task, which has no routine.
    AGENT = "agent"  # A system schedule, for one agent.
    PASS = "pass"  # One pass over a backlog.
    ITEM = "item"  # A flow's parallel step, for one item.


class Traits(NamedTuple):
    """What a kind of job can do."""

    is_plain: bool = False  # It is the application's Celery task, which only Celery retries and times.
    is_whole_run: bool = True  # Its outcome is its routine's, for streaks and monitors.
    can_be_retried: bool = True  # By an operator.


TRAITS: dict[str, Traits] = {
    Kind.FLOW: Traits(),
    Kind.SYSTEM: Traits(),
    Kind.BEAT: Traits(is_plain=True),
    Kind.TASK: Traits(is_plain=True),
    Kind.CALL: Traits(is_plain=True, is_whole_run=False),
    Kind.AGENT: Traits(is_whole_run=False),
    Kind.PASS: Traits(is_whole_run=False, can_be_retried=False),
    Kind.ITEM: Traits(is_whole_run=False, can_be_retried=False),
}


class Trigger(StrEnum):
    """What made a job."""

    SCHEDULE = "schedule"
    MANUAL = "manual"
    ENQUEUE = "enqueue"  # The application asked for it, for now or for later.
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
    DEFERRED = "deferred"  # Blocked behind so many of its agent's that later slots are skipped.
    BLOCKED = "blocked"  # By a pause, an earlier run or a limit, or until its turn.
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

PLAIN_KINDS = frozenset(kind for kind, traits in TRAITS.items() if traits.is_plain)

_ADMITTED = {State.UNSENT, State.WAITING, State.DEFERRED, State.BLOCKED}  # Where the gates may leave a job.
# A job may end from any of these, so no script has to know which endings it may meet.
_ONWARD = {
    State.UNSENT: {State.QUEUED, State.RUNNING, *_ADMITTED},
    State.QUEUED: {State.UNSENT, State.RUNNING, State.WAITING},
    State.RUNNING: {State.RUNNING, State.QUEUED, State.WAITING, State.FANNED},
    State.WAITING: _ADMITTED,
    State.DEFERRED: _ADMITTED,
    State.BLOCKED: _ADMITTED,
    State.FANNED: {State.WAITING},
}
UNFINISHED = tuple(_ONWARD)
ENDED = tuple(state for state in State if state not in UNFINISHED)
TRANSITIONS: dict[str, set[State]] = {
    "new": {*_ADMITTED, *ENDED},
    **{state: {*onward, *ENDED} for state, onward in _ONWARD.items()},
    # Only a plain task comes back from `lost`: its message or its worker turned up after all.
    State.LOST: {State.RUNNING, State.QUEUED, State.SUCCEEDED, State.FAILED},
    # A fan-out that ended without its paused agents, once they have run.
    State.PARTIAL: {State.SUCCEEDED, State.FAILED, State.SKIPPED},
}
