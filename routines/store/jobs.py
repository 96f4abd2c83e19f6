"""Jobs' transitions. Each method is one script, and `model/states.py` holds the table they all obey."""

from collections.abc import Sequence
from typing import Literal, NotRequired, TypedDict, Unpack

from routines.model.states import State
from routines.model.stored_job import StoredJob
from routines.store.scripts import StorePart, script


class Started(TypedDict):
    """What a worker needs to run a job."""

    now: int
    job: StoredJob
    entry: NotRequired[str]
    flow: NotRequired[str]
    progress: NotRequired[str]
    memory: NotRequired[str]
    each: NotRequired[list[str | Literal[False]]]  # A parallel step and one item, as JSON.
    stays: NotRequired[str]  # Its agent's zones.
    overlaps: NotRequired[bool]  # It has not started, as another job has its overlap lock.


class Ready(TypedDict):
    """A job that has passed the gates, and that the caller must send."""

    id: str
    kind: str
    routine: str
    agent: NotRequired[str]
    retries: NotRequired[int]
    pack: int  # The most jobs that its message may have.
    is_async: NotRequired[bool]  # Only if that is more than one.
    queue: NotRequired[
        str
    ]  # The one whose turn it took, if the sender is to check that it is still the job's.
    call: NotRequired[str | bool]
    revision: NotRequired[int]


class SentGroup(TypedDict):
    """Jobs whose messages went the same way. `expires` and `eta` are in milliseconds from now."""

    ids: list[str]
    queue: str
    acks_late: NotRequired[bool]
    priority: NotRequired[bool]
    expires: NotRequired[int]
    eta: NotRequired[int]
    broadcast: NotRequired[bool]


class Sent(TypedDict):
    """A failure is (id, ending, reason), for a job whose message could not be made."""

    groups: Sequence[SentGroup]
    failures: Sequence[tuple[str, str, str]]


class Message(TypedDict):
    """A pack's message, as a worker has it."""

    token: str
    kind: str
    routine: str
    retries: int
    worker: str
    queue: str
    pack: str


class Noted(TypedDict, total=False):
    """What an attempt adds to its job's details."""

    arguments: str
    result: str
    traceback: str
    step: str
    log: list[tuple[int, str, str, str]]  # Time, level, logger and message.
    logged: int  # How many lines there have been.


class Each(TypedDict):
    """The parallel step at which a flow waits for its children."""

    step: str
    position: int
    has_results: bool  # Some items were done by an earlier job.


class Ending(TypedDict, total=False):
    """What an attempt says of its end, beside the state. None is the same as absent."""

    reason: str
    error: str
    steps: str | None
    noted: Noted | None
    item_counts: dict[str, int] | None
    delay: int  # Until the next attempt, or a backlog's next pass.
    is_cut_short: bool  # Its code was told of a cancel, and may have left work undone.
    is_uncharged: bool  # It does not count as an attempt.
    unknown_since: int
    seen: list[str] | None
    memory: str | None
    progress: tuple[int, int | bool] | None
    empty: bool | None
    retries: int | None  # Of the message that a plain task has sent in its place.
    queue: str | None
    listed: int  # A fan-out's agents: those that are to have a child, and those that overlap.
    overlapped: int
    retired: int | None
    rolls: dict[str, str] | None
    stored_agents: bool | None
    has_then: bool | None
    each: Each
    gave: str  # What a parallel step returned for one item, as JSON.
    pack_limit: int | None
    waited: int  # In a pack: how long after the pack's start it began, and how long it took.
    took: int


class Outcome(Ending):
    """How an attempt ended."""

    id: str
    state: State


class Pull(TypedDict):
    """What a process that runs async jobs has room for."""

    queue: str
    free: int
    places: int
    time_left: int  # The longest timeout that its message's time limit allows.
    is_staying: bool  # It has jobs running, and so will ask again.


class Exchanged(TypedDict):
    started: list[Started]
    entries: dict[str, str]  # By routine.
    superseded: list[str]


class JobStore(StorePart):
    @script("create")
    def create(self, jobs: Sequence[StoredJob], *, overlap: str, serial: bool = False) -> list[Ready]:
        """Record jobs that no timer made."""

    @script("sent")
    def mark_sent(self, sent: Sent) -> None:
        """Record what became of jobs' messages."""

    @script("start")
    def start(
        self,
        id: str,
        token: str,
        *,
        kind: str,
        routine: str,
        retries: int,
        worker: str,
        queue: str,
        acks_late: bool | None = None,
        broadcast: bool | None = None,
        revision: int | None = None,
        others: int = 0,
    ) -> Started | None:
        """Begin an attempt under this token, unless the job must not run.

        `others` is the milliseconds that this process has lately spent on the queue's other tasks.
        """

    @script("checkpoint")
    def checkpoint(
        self,
        id: str,
        token: str,
        *,
        progress: str | None = None,
        steps: str | None = None,
        progress_made: tuple[int, int | bool] | None = None,
        remembers: bool = False,
        keeps_results: bool = False,
    ) -> bool | Literal["unsaved"]:
        """Renew the lease, save any progress, and return something true if the attempt is still the job's."""

    @script("save_notes")
    def save_notes(self, rows: Sequence[tuple[str, str, Noted]]) -> None:
        """Save what attempts that still run have noted, each with its job's id and its token."""

    @script("finish")
    def finish(self, id: str, token: str, state: State, **ending: Unpack[Ending]) -> bool:
        """Record an `Outcome`, and return whether the attempt was still the job's."""

    @script("exchange_jobs")
    def exchange(
        self,
        message: Message,
        *,
        outcomes: Sequence[Outcome],
        running: Sequence[tuple[str, object]],
        start: Sequence[str],
        pull: Pull | None,
        begun: Sequence[str] = (),
        others: int = 0,
        is_turning: bool = False,
    ) -> Exchanged:
        """Record outcomes, renew running jobs with their progress, and start more, by id or by a pull.

        `begun` has the jobs under a limit whose code has begun since the last call.
        """

    @script("cancel")
    def cancel(
        self, ids: Sequence[str], reason: str, *, state: State = State.CANCELLED, terminate: bool = False
    ) -> list[str]:
        """End the jobs that are unfinished, and return their ids."""

    @script("put_back")
    def put_back(self, ids: Sequence[str], *, unknown: str | None = None) -> None:
        """Have jobs sent again. With `unknown`, that is the reason to wait for a worker with newer code."""

    @script("lose")
    def lose(self, queue: str, *, before: int, was_empty: bool, has_reader: bool) -> bool:
        """Deal with a page of jobs whose messages are lost, and return whether there may be more."""
