"""A job's record as the store holds it. The Lua scripts may use no field that is not listed here."""

from collections.abc import Sequence
from typing import Any, Required, TypedDict

from routines.model.names import TASK
from routines.model.states import Kind, State, Trigger


class Holds(TypedDict, total=False):
    """What a job has taken of each gate, and gives back as it ends."""

    pause: bool  # It counts among its parent's `paused`.
    overlap: bool
    limits: list[str]  # Each is a limit's name, a tab, and the agent if it is per agent.
    turn: dict[str, Any]  # Its place in its queue's window, and what its agent was charged.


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

    # A job on demand.
    key: str
    call: str | bool  # An enqueued task's, as in `calls.py`, or true if that is stored beside the record.
    limits: Sequence[str]  # Likewise, as it has no routine to name them.
    revision: int  # How many jobs with its id it has replaced.
    is_later: bool  # An enqueued task that waits for its slot: see `LATER_FIELDS`.
    is_revived: bool  # It follows an enqueued job that never started, and counts as enqueued itself.
    is_guest: bool  # It runs a flow that has no owner, for an agent.

    state: State
    since: int  # When it entered that state.
    reason: str
    pauses: list[dict[str, Any]]  # Only from format 1: those that it was skipped for.
    error: str

    # Its way through the gates.
    waits_for: str  # "time", "children", or a wait list and its place there.
    holds: Holds
    due: int  # When its wait for time ends.
    delay: int  # Its jitter or spread, which is no lateness.
    earliest: int  # A backlog's pass rests until then.
    overlap: str  # The policy that is still to be applied.
    is_catching_up: bool  # A fan-out whose children wait for earlier runs, rather than being skipped.
    had_lock: bool  # It held its overlap lock when it was lost, and needs it again to run.
    deferred: bool  # It has been in that state.
    rank: int  # Its priority among its agent's jobs. The lowest goes first.
    reroutes: int  # How often it has been moved to another queue after it had passed the gates.
    pack_limit: int  # It was in a pack that was cut short, and now shares a process with fewer.
    counted: bool  # It has used up one of `max_runs`.
    next_slot: str  # Where the timer resumes if the last of `max_runs` is skipped after all.
    unknown_since: int  # Since when no worker has had its code.

    # Its message.
    queue: str  # Before it is sent, the one that it waits for.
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
    free_attempts: int  # Those that do not count towards `attempts`, as it has made progress since.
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
    agent_list: str  # The parent's list that a child comes from, until it starts.
    listed_by: str  # The token of the attempt that listed all its agents.
    cursor: str  # Only from format 1: the agents up to this one were listed by an attempt that broke off.
    open: int  # Unfinished children.
    unmade: int  # Those of them that have no record yet.
    paused: int  # Those of them that their agent's pause holds.
    last_served: str  # The agent whose child last ran.
    overlapped: int  # Agents that were skipped for overlap, and have no child.
    retired: int  # Agents that were absent from their source, and have no child.
    left_out: int  # Children that were skipped though they were owed. Absent in format 1.
    switched_off: int  # Children that were skipped for their agents, who are owed them if they come back.
    rolls: dict[str, str]  # The names of its rolls: of those "listed", and those "retired".
    makes_up: str  # It is only for the agents that its slot has missed: "all", or those "retired".
    stored_agents: bool  # Its agents are the store's, and not a function's.
    children: dict[str, int]  # Ended ones, by state.
    checked: str  # How far the watchdog has looked through them.
    owes_then: bool  # Its schedule's `then` function has yet to succeed.

    # A flow at a parallel step, which has a fan-out's counts too.
    results: str  # The name of that step's hash of items and results.
    results_size: int
    kept_results: int  # The bytes for which that hash counts among the kept checkpoints.
    fanned_at: int
    dropped: int  # Children that were cancelled before they had a record.
    step: str  # A child's.
    item: int  # Its position among that step's items, from 0.


# Millions of enqueued tasks may wait for their slots, so until then each is stored as a list of these, with
# false for what is absent. The routine has no prefix, and `created` counts back from the slot.
# It is indexed under its task, and only later joins that task's `history`.
LATER_FIELDS = ("routine", "slot", "created", "queue", "call", "agent", "key", "limits", "rank", "revision")


def from_later(values: Sequence[Any]) -> dict[str, Any]:
    """`lua/shared/enqueued.lua` reads it likewise."""
    job = {name: value for name, value in zip(LATER_FIELDS, values, strict=False) if value is not False}
    job.update(kind=Kind.CALL, trigger=Trigger.ENQUEUE, state=State.WAITING, waits_for="time", is_later=True)
    job.update(routine=TASK + job["routine"], created=job["slot"] - job["created"])
    return job | {"due": job["slot"], "since": job["created"]}
