"""A job's record as the store holds it. The Lua scripts may use no field that is not listed here."""

from typing import Any, Required, TypedDict

from routines.model.states import Kind, State, Trigger


class StoredJob(TypedDict, total=False):
    """Times are milliseconds since the epoch. A field that does not apply is absent, never null."""

    id: Required[str]  # The record's key, and the Celery task id.
    kind: Required[Kind]
    routine: Required[str]
    slot: int
    gen: int  # The generation of the timer that made it.
    agent: str
    trigger: Trigger  # Absent if a timer made it.
    retry_of: str
    rerun_of: str
    retried_as: str  # The retry or rerun that has taken its place.
    part_of: str  # The fan-out of the child whose place it has taken.
    items: str  # A digest of those that a manual run was given.
    created: int

    state: State
    since: int  # When it entered that state.
    reason: str
    pauses: list[dict[str, Any]]  # Those that it was skipped for.
    error: str

    # Before it is sent.
    due: int  # When a waiting or deferred job is to go on.
    delay: int  # Its jitter or spread, which is no lateness.
    earliest: int  # A backlog's pass rests until then.
    deferral: int  # How long backpressure puts it off.
    deferred: bool
    overlap: str  # The policy that is still to be applied, once its delay is over.
    patient: bool  # It waits for earlier runs, rather than being skipped.
    lane: bool  # It holds its routine's overlap lock.
    had_lock: bool  # It held that lock when it was lost, and needs it again to run.
    line: str  # The lock that a blocked job waits for, or a tab if it waits in its share.
    share: str  # The jobs that it takes turns with.
    in_window: bool  # It is one of its share's jobs that are on their way to a worker.
    permits: list[tuple[str, str, int]]  # What it holds of limits: semaphore, member and period.
    alone: bool  # It is not to be packed with others.
    counted: bool  # It has used up one of `max_runs`.
    next_slot: str  # Where the timer resumes if the last of `max_runs` is skipped after all.
    unknown_since: int  # Since when no worker has had its code.

    # Its message.
    queue: str
    sent: int  # For its first attempt.
    last_sent: int  # For its latest, if that is a later one.
    resent: int
    acks_late: bool
    priority: bool
    broadcast: bool  # Every worker gets it.
    eta: int
    expires: int
    retries: int  # Celery's own count.

    # Its attempts.
    attempt: int
    excused: int  # Attempts that do not count towards `attempts`, as it has made progress since.
    token: str  # The fencing token of the attempt that may write.
    stopping: str  # The token of an attempt that still runs, though the job is cancelled.
    completed: bool  # That attempt did all its work nevertheless.
    worker: str
    started: int
    last_started: int  # Absent in its first attempt.
    is_noted: bool  # Its details already have its latest attempt.
    item_counts: dict[str, int]  # A pass's items, by outcome.
    pack: str  # The first job of the message that it was started with, among others.
    is_pulled: bool  # A running pack has started it, so its own message is expected to come too late.
    progress: tuple[int, int | bool]  # Done, and the total or false.
    saved: bool  # It has a checkpoint.
    inherited: bool  # It was created with that checkpoint.
    remembers: bool  # That checkpoint has seen items or memory.
    kept: bool  # It ended with a checkpoint, which was kept for a retry.
    steps: str  # Each step's outcome, as JSON.
    empty: bool

    # A fan-out.
    parent: str
    zones: list[str]  # Of a local schedule: those whose slot it is.
    cursor: str  # The last agent that has been given its child.
    reached_all: bool
    open: int  # Unfinished children.
    pending: int  # Those of them that wait their turn, and have no record yet.
    shares: dict[str, bool]  # Where those wait.
    stored_agents: bool  # Its agents are the store's, and not a function's.
    children: dict[str, int]  # Ended ones, by state.
    checked: str  # How far the watchdog has looked through them.
