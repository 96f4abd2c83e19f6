"""The job that a step, a handler or a plain task is given."""

from collections.abc import Callable, Iterable
from contextvars import ContextVar
from datetime import datetime
from hashlib import blake2b
from typing import TYPE_CHECKING, Any, TypeVar

from routines.errors import PermanentError, RoutinesError
from routines.model.checks import to_json
from routines.model.names import FLOW
from routines.schedule.values import to_datetime

if TYPE_CHECKING:
    from routines.worker.attempt import Attempt

Item = TypeVar("Item")
MOST_MARKS = 10_000

running: ContextVar["Job | None"] = ContextVar("routines_job", default=None)


def current_job() -> "Job | None":
    """Return the job that the calling task runs as, or None if no routine sent it."""
    return running.get()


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
        self.flow = self.routine.removeprefix(FLOW) if record["kind"] == "flow" else None
        self.step: int | None = None  # The position of the running step, from 0.

    def __repr__(self) -> str:
        return f"<Job {self.id} of {self.routine}, attempt {self.attempt}>"

    @property
    def slot(self) -> datetime:
        """The moment that the job is for, however late it runs."""
        return to_datetime(self._attempt.record["slot"])

    @property
    def cancelled(self) -> bool:
        """Ask the store whether the job was cancelled, replaced or given to another worker."""
        return not self._attempt.is_current()

    def unseen(self, items: Iterable[Item], key: Callable[[Item], Any] | None = None) -> list[Item]:
        """Return the items that no earlier run has seen. They count as seen once this run succeeds.

        `key` gives an item's identity. Raises `RoutinesError` outside a flow, and `PermanentError` past
        10,000 items in a run.
        """
        if self.flow is None:
            raise RoutinesError("job.unseen() works only in the steps of a flow")
        by_mark: dict[str, Item] = {}
        # Each step has marks of its own. They go by its name, so they outlast a change to the other steps.
        names = [step["name"] for step in self._attempt.steps]
        owner = names[-1], names.count(names[-1])
        for item in items:
            identity = to_json("key", [owner, key(item) if key else item], sort=True)
            by_mark.setdefault(blake2b(identity.encode(), digest_size=12).hexdigest(), item)
        marks = self._attempt.marks
        if len(marks | by_mark.keys()) > MOST_MARKS:
            raise PermanentError(f"a run may look at no more than {MOST_MARKS:,} items with job.unseen()")
        seen = self._attempt.with_retries(self._attempt.store.timers.seen, self.routine, list(by_mark))
        marks.update(by_mark)
        return [item for item, is_seen in zip(by_mark.values(), seen, strict=True) if not is_seen]
