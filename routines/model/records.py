"""What the Python API returns. Times are aware datetimes in UTC, and durations are seconds."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, Generic, Literal, TypeVar

import orjson

from routines.model.details import JobDetails
from routines.model.states import ENDED, Kind, State, Trigger
from routines.model.stored_job import StoredJob
from routines.schedule.values import to_datetime

Item = TypeVar("Item")
Level = Literal["ok", "advice", "failure"]
"""How a health check came out. Only a failure makes the installation unhealthy."""
RoutineKind = Literal["flow", "system", "beat", "task"]
"""Where a routine comes from: a flow, `rt.system`, `beat_schedule` or `rt.register`."""
RoutineStatus = Literal[
    "active", "degraded", "paused", "inactive", "disabled", "manual", "finished", "invalid"
]
"""How a routine stands. "inactive" means that its agent is, and "manual" that it has no recurrence."""
AgentStatus = Literal["active", "paused", "inactive"]
"""How an agent stands."""
Order = Literal["soonest", "id"]
"""The order of a listing of routines."""


def when(milliseconds: int | None) -> datetime | None:
    return None if milliseconds is None else to_datetime(milliseconds)


def children_of(record: StoredJob) -> dict[str, int]:
    children = dict(record.get("children") or {})
    if childless := record.get("overlapped", 0) + record.get("retired", 0):
        children["skipped"] = children.get("skipped", 0) + childless
    if record.get("open"):
        children["unfinished"] = record["open"]
    return children


@dataclass(frozen=True)
class Page(Generic[Item]):
    """The items of a listing from `offset` on, which can be iterated over. `total` counts all that match."""

    items: list[Item]
    total: int
    offset: int
    limit: int
    is_partial: bool = False  # A search stopped at its limit, so more may match than `total`.

    def __iter__(self) -> Iterator[Item]:
        return iter(self.items)

    def __len__(self) -> int:
        return len(self.items)

    def __getitem__(self, position: int) -> Item:
        return self.items[position]


@dataclass(frozen=True)
class StepOutcome:
    """How one step of a flow's job went. `items` is the number that it returned."""

    name: str
    state: str
    seconds: float
    items: int | None
    error: str | None


@dataclass(frozen=True)
class Progress:
    """How far a job has said that it has got."""

    done: int
    total: int | None


@dataclass(frozen=True)
class JobRecord:
    """One run of a routine, with all its attempts. Its id is its Celery task's."""

    id: str
    routine: str
    kind: Kind
    state: State
    trigger: Trigger
    slot: datetime
    agent: str | None
    parent: str | None
    attempts: int
    created_at: datetime
    due_at: datetime | None  # When a waiting job is to go on.
    sent_at: datetime | None
    started_at: datetime | None
    ended_at: datetime | None
    queue: str | None
    worker: str | None
    reason: str | None
    error: str | None
    was_deferred: bool
    stopping: bool  # It is cancelled but still runs, and so has no `ended_at` yet.
    retry_of: str | None
    rerun_of: str | None
    retried_as: str | None  # The retry or rerun that has taken its place.
    steps: list[StepOutcome]
    children: dict[str, int]  # Its children by outcome; those that have not ended are "unfinished".
    zones: list[str]  # Of a local schedule's fan-out: the time zones whose slot it is.
    progress: Progress | None  # As `job.progress` last reported it.
    items: dict[str, int] = field(default_factory=dict)  # A pass's items, by outcome.
    details: JobDetails | None = field(default=None, compare=False)  # None in a listing.
    completed: bool = False  # The cancel came too late: it did all its work.
    mended: bool = False  # Retries have done all that it left undone.
    key: str | None = None  # That it was enqueued with.
    step: str | None = None  # The parallel step of a flow's child.
    item: int | None = None  # The position of its item, from 0.

    @property
    def status(self) -> str:
        """Its state, or "stopping"."""
        return "stopping" if self.stopping else self.state

    @classmethod
    def read(cls, record: StoredJob, details: Mapping[str, Any] | None = None) -> "JobRecord":
        state = State(record["state"])
        is_first_message = state == State.QUEUED and "started" not in record
        steps = orjson.loads(record.get("steps") or "[]")
        if steps and steps[-1]["state"] == State.FANNED and state in ENDED:  # It ended with its children.
            steps[-1].update(state=state, ms=record["since"] - record.get("fanned_at", record["since"]))
        return cls(
            id=record["id"],
            routine=record["routine"],
            kind=Kind(record["kind"]),
            state=state,
            trigger=Trigger(record.get("trigger", Trigger.SCHEDULE)),
            slot=to_datetime(record["slot"]),
            agent=record.get("agent"),
            parent=record.get("parent"),
            attempts=record.get("attempt", 0),
            created_at=to_datetime(record["created"]),
            due_at=when(record.get("due")),
            sent_at=when(record["since"] if is_first_message else record.get("sent")),
            started_at=when(record.get("started")),
            ended_at=when(record["since"] if state in ENDED and "stopping" not in record else None),
            queue=record.get("queue"),
            worker=record.get("worker"),
            reason=record.get("reason"),
            error=record.get("error"),
            was_deferred=record.get("deferred", False),
            stopping="stopping" in record,
            completed="completed" in record,
            key=record.get("key"),
            retry_of=record.get("retry_of"),
            rerun_of=record.get("rerun_of"),
            retried_as=record.get("retried_as"),
            steps=[
                StepOutcome(s["name"], s["state"], s["ms"] / 1000, s.get("items"), s.get("error"))
                for s in steps
            ],
            children=children_of(record),
            step=record.get("step"),
            item=record.get("item"),
            zones=record.get("zones", []),
            items=dict(record.get("item_counts") or {}),
            details=None if details is None else JobDetails.read(record, details),
            progress=Progress(made[0], made[1] or None) if (made := record.get("progress")) else None,
        )


@dataclass(frozen=True)
class RetryPlan:
    """What a retry of a job would do now."""

    latest: str  # The latest job for the same work, which is the one to be retried.
    count: int  # The runs that it would make: one, or one for each of a fan-out's agents.
    left_out: dict[
        str, int
    ]  # By reason, such as "succeeded", "under way", "paused", "inactive" or "deleted".
    resumes: bool  # It would go on from a flow's checkpoint.
    refusal: str | None  # Why there is nothing to run.


@dataclass(frozen=True)
class Retries:
    """What `rt.jobs.retry_many` did, or in a dry run would do."""

    count: int  # Runs. A fan-out makes one for each agent.
    left_out: dict[str, int]  # By reason.
    jobs: list[str]  # The new ones.
    ended_by: datetime  # Give it back after a dry run, so that later failures are not retried unseen.


@dataclass(frozen=True)
class Pause:
    """A pause in force: what it covers, who made it, when and why.

    `also` has the pauses that were made over it, oldest first. One `resume` lifts them all.
    """

    scope: str  # "all", "routine" or "agent".
    since: datetime
    note: str | None
    by: str | None
    also: list["Pause"] = field(default_factory=list, hash=False)

    @classmethod
    def read(cls, scope: str, record: Mapping[str, Any]) -> "Pause":
        also = [cls.read(scope, later) for later in record.get("also", ())]
        return cls(scope, to_datetime(record["since"]), record.get("note"), record.get("by"), also)


@dataclass(frozen=True)
class Streak:
    """Bad outcomes of one kind in a row. `reason` is the latest one's."""

    count: int
    first: datetime
    last: datetime
    reason: str

    @classmethod
    def read(cls, record: Mapping[str, Any]) -> "Streak":
        return cls(
            record["count"], to_datetime(record["first"]), to_datetime(record["last"]), record["reason"]
        )


@dataclass(frozen=True)
class SkippedSlots:
    """Consecutive slots that made no job for one reason."""

    reason: str  # Such as "missed", "paused", "inactive", "overlap", "deferred" or "denied".
    first: datetime
    last: datetime
    count: int
    detail: str | None  # The pause's note, the agent, the job that was in the way, or the denied task.


@dataclass(frozen=True)
class Run:
    """The gist of a job. Once retention has deleted its record, `job` is None.

    One that `is_for_some` of a schedule's agents says nothing of the others, who may still be owed its slot.
    """

    slot: datetime
    state: str
    job: str | None
    is_for_some: bool = False

    @property
    def outcome(self) -> str:
        """Its state, in words that claim no more than it did."""
        return "succeeded for some" if self.is_for_some and self.state == State.SUCCEEDED else self.state


@dataclass(frozen=True)
class Routine:
    """Anything that has a schedule, and how it stands."""

    id: str
    kind: str  # "flow", "system", "beat" or "task".
    status: RoutineStatus
    schedule: str
    timing: dict[str, Any]
    task: str
    args: list[Any]
    kwargs: dict[str, Any]
    options: dict[str, Any]
    agent: str | None
    label: str | None
    generation: int
    next_run: datetime | None  # None unless it is active or degraded.
    timer: datetime | None  # The next slot, whether or not it will run.
    last_run: datetime | None  # The slot of the latest job.
    recent: list[Run]  # Newest first.
    pause: Pause | None  # The first of `pauses`.
    pauses: list[Pause]  # Those in force: its agent's, its own and that of everything.
    streaks: dict[str, Streak]  # By "rejected", "failed" or "empty".
    problem: str | None
    owner: Literal["code", "source"] | None = None
    source: str | None = None
    edit_at: str | None = None  # Where to change what that source yields.

    @property
    def paused(self) -> bool:
        """Whether its own pause, its agent's or that of everything holds it."""
        return self.pause is not None


@dataclass(frozen=True)
class Flow:
    """A stored flow, and the routine that schedules it."""

    id: str
    steps: list[dict[str, Any]]
    spec: dict[str, Any]  # All its fields, as `save_many` takes them.
    routine: Routine | None


@dataclass(frozen=True)
class Agent:
    """A tenant. `routines` counts those that it owns, and `pause` is its own."""

    id: str
    active: bool
    metadata: dict[str, Any]
    routines: int
    pause: Pause | None
    source: str | None = None  # The source that owns it.
    edit_at: str | None = None  # Where to change what that source yields.
    tz: str | None = None  # Its IANA time zone.
    failing: list[str] = field(default_factory=list)  # Where three or more runs in a row have failed.
    weight: float = 1  # Its share of the workers' time, beside other agents'.
    limits: dict[str, Any] = field(default_factory=dict)  # Its own numbers for per-agent limits.

    @property
    def status(self) -> AgentStatus:
        """ "paused", "active" or "inactive"."""
        return "paused" if self.pause else "active" if self.active else "inactive"


@dataclass(frozen=True)
class Erasure:
    """What `rt.agents.erase` found: whether the agent was stored, and how many routines and jobs it had."""

    agent: bool
    routines: int
    jobs: int


@dataclass(frozen=True)
class BacklogStatus:
    """How many of a backlog's items wait, are being handled (`leased`) and are dead."""

    name: str
    waiting: int
    leased: int
    dead: int
    ready_since: datetime | None  # When the first waiting item was, or will be, ready.
    moved_at: datetime | None
    # The pass that runs or comes next. A running one is the lock: `worker` holds it since `started_at`.
    current_pass: JobRecord | None
    last_death: datetime | None  # When the newest dead item died.


@dataclass(frozen=True)
class DeadItem:
    """A backlog's item that used up its attempts, with its last error."""

    id: str
    item: Any
    died_at: datetime
    attempts: int
    error: str | None


@dataclass(frozen=True)
class Change:
    """One change of a plan."""

    kind: str  # "agent", "flow" or "routine".
    id: str
    outcome: str  # "created", "unchanged", "updated", "rescheduled" or "deleted".


@dataclass(frozen=True)
class AuditRecord:
    """One change, and who made it."""

    at: datetime
    by: str
    action: str
    target: str
    detail: str | None = None


@dataclass(frozen=True)
class Backfill:
    """What `rt.backfill` did with each slot of its range."""

    slots: list[datetime]  # Those that were given a job, or in a dry run would be.
    already_ran: list[datetime]
    forgotten: list[datetime]  # Too old for the records to tell; left out unless forced.
    jobs: list[str]
    waived: list[datetime] = field(default_factory=list)  # Left out unless forced.
    # A per-agent schedule's, from before it had this timing or while it was disabled; left out unless forced.
    not_owed: list[datetime] = field(default_factory=list)
    # Their missing agents are all paused or retired, or their cancelled fan-out is still stopping.
    held: list[datetime] = field(default_factory=list)


@dataclass(frozen=True)
class Check:
    """One health check, and what to do about it."""

    name: str
    level: Level
    message: str
    advice: str | None


@dataclass(frozen=True)
class Health:
    """The outcome of every health check."""

    ok: bool  # No check is a failure.
    checks: list[Check]


@dataclass(frozen=True)
class Explanation:
    """What became of one slot. docs/operating/operations.md lists the verdicts."""

    routine: str
    slot: datetime | None
    verdict: str
    summary: str
    details: list[str]
    advice: str
    job: JobRecord | None  # The slot's job, or the one that was in its way.
