"""The job that a step, a handler or a plain task is given."""

import time
from collections.abc import Awaitable, Callable, Generator, Iterable
from contextvars import ContextVar
from datetime import datetime
from hashlib import blake2b
from typing import TYPE_CHECKING, Any, TypeVar, cast
from zoneinfo import ZoneInfo

from routines.definitions.beat_entries import zone_of
from routines.errors import InvalidInput, PermanentError, RoutinesError
from routines.model.checks import to_json
from routines.model.names import FLOW
from routines.model.records import children_of
from routines.model.states import Kind, Trigger
from routines.schedule.local import UNKNOWN_ZONE, read_stays, zone_at
from routines.schedule.values import to_datetime, whole_number
from routines.worker import permits
from routines.worker.loop import is_on_loop

if TYPE_CHECKING:
    from routines.worker.attempt import Attempt

Item = TypeVar("Item")
_PROGRESS_EVERY = 0.25  # Seconds.
MOST_MARKS = 10_000

running: ContextVar["Job | None"] = ContextVar("routines_job", default=None)


def current_job() -> "Job | None":
    """Return the job that the calling task runs as, or None if no routine sent it."""
    return running.get()


class Unseen(list[Item]):
    """A list that an async step awaits."""

    def __await__(self) -> Generator[None, None, list[Item]]:
        yield from ()
        return self


class Job:
    """The run that a step or handler is given, with its `routine` and any `agent`.

    `id` is the same on every attempt, so it serves as an idempotency key. `attempt` counts from 1. In a flow,
    `flow` is its id and `step` the position of the running step, from 0.
    """

    def __init__(self, attempt: "Attempt") -> None:
        record = attempt.record
        self._attempt = attempt
        self.id: str = record["id"]
        self.routine: str = record["routine"]
        self.agent: str | None = record.get("agent")
        self.attempt: int = record["attempt"]
        self.flow = self.routine.removeprefix(FLOW) if record["kind"] in (Kind.FLOW, Kind.ITEM) else None
        self.step: int | None = None  # The position of the running step, from 0.
        self._reported = 0.0

    def __repr__(self) -> str:
        return f"<Job {self.id} of {self.routine}, attempt {self.attempt}>"

    @property
    def slot(self) -> datetime:
        """The moment that the job is for, however late it runs."""
        return to_datetime(self._attempt.record["slot"])

    @property
    def tz(self) -> ZoneInfo:
        """The agent's time zone, or else the routine's, or else the app's.

        For a local schedule it is the zone that the agent had at the slot.
        """
        attempt = self._attempt
        definition, stays = attempt.definition, read_stays(attempt.stays)
        zone = stays[-1].zone
        if definition and definition.recurrence.is_local:
            # A timer's slot comes before a move in the same millisecond, and a manual run after it.
            then = zone_at(stays, attempt.record["slot"] + (attempt.record.get("trigger") == Trigger.MANUAL))
            zone = zone if then == UNKNOWN_ZONE else then
        if not zone and not definition:  # A plain task starts without its entry.
            entry = attempt.with_retries(attempt.store.timers.entry, self.routine)
            definition = entry.definition if entry else None
        zone_of_routine = definition.recurrence.zone if definition else None
        return ZoneInfo(zone or zone_of_routine or zone_of(attempt.catalog.app) or "UTC")

    @property
    def cancelled(self) -> bool:
        """Ask the store whether the job was cancelled, replaced or given to another worker."""
        self._attempt.is_cut_short = not self._attempt.is_current()
        return self._attempt.is_cut_short

    @property
    def memory(self) -> dict[str, Any]:
        """A small dict, kept for this routine and agent. Changes last only if the run succeeds."""
        self._check_has_memory()
        return self._attempt.memory

    @memory.setter
    def memory(self, value: dict[str, Any]) -> None:
        if not isinstance(value, dict):
            raise InvalidInput(f"memory: must be a dict, not {type(value).__name__}")
        self._check_has_memory()
        self._attempt.memory = value

    @property
    def children(self) -> dict[str, int]:
        """In a `then` function, the number of the agents' jobs by outcome."""
        return children_of(self._attempt.record)

    def _check_has_memory(self) -> None:
        if self._attempt.record["kind"] == Kind.CALL:
            raise RoutinesError("an enqueued task has no job.memory; keep what it needs in its arguments")
        if self._attempt.record["kind"] == Kind.ITEM:
            raise RoutinesError("a parallel step has no job.memory; use it in a step before or after")
        if self._attempt.record["kind"] == Kind.PASS:
            raise RoutinesError("a backlog's handler has no job.memory; keep what it needs in the item")

    def progress(self, done: int, total: int | None = None) -> None:
        """Say how far the job has got, as often as you like. Raises `InvalidInput` for a bad number."""
        known = total is not None and whole_number("total", total, 0, 10**13)
        self._attempt.progress_made = whole_number("done", done, 0, 10**13), known
        if not self._attempt.is_packed and time.monotonic() - self._reported > _PROGRESS_EVERY:
            self._attempt.is_current()
            self._reported = time.monotonic()

    def acquire(self, limit: str) -> Awaitable[None]:
        """Wait for one more permit of a limit's rate, as before each further request. Await it if async.

        Raises `InvalidInput` if no such limit has a rate, and `RetryAfter` if the wait would outlast the
        job's timeout.
        """
        return permits.acquire(self._attempt, limit)

    def unseen(self, items: Iterable[Item], key: Callable[[Item], Any] | None = None) -> "Unseen[Item]":
        """Return the items that no earlier run has seen. They count as seen once this run succeeds.

        In an async step, await it. `key` gives an item's identity. Raises `RoutinesError` outside a flow,
        and `PermanentError` past 10,000 items in a run.
        """
        if self.flow is None:
            raise RoutinesError("job.unseen() works only in the steps of a flow")
        if self._attempt.record["kind"] == Kind.ITEM:
            raise RoutinesError("a parallel step has no job.unseen(); use it in the step before")
        by_mark: dict[str, Item] = {}
        # Each step has marks of its own. They go by its name, so they outlast a change to the other steps.
        names = [step["name"] for step in self._attempt.steps]
        owner: list[object] = [names[-1], names.count(names[-1])]
        if "is_guest" in self._attempt.record:  # What one agent has seen is new to another.
            owner.append(self.agent)
        for item in items:
            identity = to_json("key", [owner, key(item) if key else item], sort=True)
            by_mark.setdefault(blake2b(identity.encode(), digest_size=12).hexdigest(), item)
        marks = self._attempt.marks
        if len(marks | by_mark.keys()) > MOST_MARKS:
            raise PermanentError(f"a run may look at no more than {MOST_MARKS:,} items with job.unseen()")

        def look() -> Unseen[Item]:
            seen = self._attempt.with_retries(self._attempt.store.timers.seen, self.routine, list(by_mark))
            marks.update(by_mark)
            return Unseen(item for item, is_seen in zip(by_mark.values(), seen, strict=True) if not is_seen)

        # On the loop it is no list until it is awaited, so that a forgotten await cannot pass for no items.
        return cast("Unseen[Item]", self._attempt.call(look)) if is_on_loop() else look()
