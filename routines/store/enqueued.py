"""Jobs on demand: recording them, counting those that have not ended, and reading their calls back."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import compress, islice
from typing import Any, Literal, Required, TypedDict

from routines.model.batches import batched
from routines.model.calls import Call
from routines.model.entry import Definition, Entry
from routines.model.names import TASK
from routines.model.states import UNFINISHED, Kind, State, Trigger
from routines.model.stored_job import StoredJob
from routines.schedule.values import LAST_MOMENT
from routines.store.history import History, later_index
from routines.store.jobs import JobStore, Ready
from routines.store.scripts import StorePart, script

_MOST_SEARCHED = 100_000


class Row(TypedDict, total=False):
    job: Required[StoredJob]
    delay: int  # From the store's time, if the job has no slot.
    may_exist: bool  # Its id comes from a key, or from a backup.
    replace: bool
    call: str  # One that is too long for the record.
    progress: str  # A flow's first checkpoint.


class Needs(TypedDict):
    jobs: int
    agents: Mapping[str, int]
    large_items: int  # Bytes.


class Refusal(TypedDict, total=False):
    limit: Required[Literal["agent", "all", "memory", "items", "erased"]]
    agent: str
    waiting: int


class Answer(TypedDict, total=False):
    refusal: Refusal
    ready: list[Ready]
    retried: list[tuple[str, str]]  # Each repeat whose work has passed to a later job, with that job.


class Enqueued(StorePart):
    @script("enqueue")
    def add(
        self,
        rows: Sequence[Row],
        *,
        sends: bool,
        is_full: bool,
        has_room: bool,
    ) -> Answer:
        """Record and admit the jobs. With `has_room`, `check_room` has already answered for them."""

    @script("check_room")
    def check_room(self, needs: Needs, *, is_full: bool) -> Refusal | None:
        """Say why so many more jobs may not be enqueued, if they may not."""

    def by_routine(self, routines: Sequence[str]) -> list[int]:
        """Return how many enqueued jobs of each have not ended."""
        return [int(n or 0) for n in self._link.many("HMGET", "enqueued", [f"r:{id}" for id in routines])]

    def in_history(self, routines: Sequence[str]) -> list[int]:
        """Like `by_routine`, but without the jobs for later that the routine's history does not have yet."""
        tasks = [id for id in routines if id.startswith(TASK)]
        later = dict(zip(tasks, self._link.each("ZCARD", map(later_index, tasks)), strict=True))
        return [
            max(n - later.get(id, 0), 0) for id, n in zip(routines, self.by_routine(routines), strict=True)
        ]

    def of_agent(self, agent: str) -> int:
        return int(self._link.call("HGET", "enqueued", f"a:{agent}") or 0)

    def total(self) -> int:
        return int(self._link.call("HGET", "enqueued", "*") or 0)

    def calls(self, jobs: Sequence[Ready | StoredJob]) -> dict[str, Call]:
        """Return the calls of those that are enqueued tasks, by id. One that has been lost is left out."""
        texts: dict[str, Any] = {job["id"]: job.get("call", "") for job in jobs if job["kind"] == Kind.CALL}
        for ids in batched([id for id, text in texts.items() if text is True], 100):
            texts.update(zip(ids, self._link.many("HMGET", "calls", ids), strict=True))
        return {id: Call.read(text) for id, text in texts.items() if text is not None}

    def coming(self, owner: str, id: str, most: int) -> list[StoredJob]:
        """Return the jobs of a "routine" or an "agent" that are for later, soonest first."""
        history = History(self._link)
        ids = islice(history.walk(owner, id, (self._link.now() + 1, LAST_MOMENT)), _MOST_SEARCHED)
        jobs = (job for page in batched(ids, 2 * most) for job in history.read(page))
        return list(islice((job for job in jobs if job["state"] in UNFINISHED), most))

    def cancel_for(self, agent: str, reason: str) -> list[str]:
        """Cancel the agent's jobs on demand, retries too, that are unstarted or at a parallel step."""
        history, cancelled = History(self._link), []
        for ids in batched(history.walk("agent", agent), 500):
            jobs = (job for job in history.read(ids) if is_on_demand(job) and "parent" not in job)
            owed = [job["id"] for job in jobs if _is_unstarted(job) or job["state"] == State.FANNED]
            cancelled += JobStore(self._link).cancel(owed, reason)
        return cancelled

    def refuse_for(self, routines: Sequence[str]) -> None:
        """End the jobs for later of those that have been deleted. Admission sees to their other jobs."""
        history = History(self._link)
        for routine in compress(routines, self.by_routine(routines)):
            for ids in batched(history.walk("routine", routine, (self._link.now(), LAST_MOMENT)), 500):
                if self._link.call("HEXISTS", "routines", routine):  # It is there, or has been made anew.
                    break
                JobStore(self._link).cancel(ids, "the routine is no longer registered", state=State.REFUSED)

    def checkpoints(self, ids: Sequence[str]) -> list[str | None]:
        return self._link.many("HMGET", "progress", ids)

    def unstarted(self) -> Iterator[list[StoredJob]]:
        """Yield pages of the enqueued jobs that have yet to start. Some may repeat."""
        history = History(self._link)
        for page in self._link.scan("HSCAN", "jobs") if self.total() else ():
            yield [job for job in history.read(list(page)) if is_coming(job)]


def definition_of(
    job: Ready | StoredJob, calls: Mapping[str, Call], entry: Entry | None
) -> Definition | None:
    """Return what a job runs by: its call if it is an enqueued task, and otherwise its routine's entry."""
    if job["kind"] != Kind.CALL:
        return entry.definition if entry else None
    return call.definition(job["routine"], job.get("agent")) if (call := calls.get(job["id"])) else None


def is_enqueued(job: StoredJob) -> bool:
    return (job.get("trigger") == Trigger.ENQUEUE or "is_revived" in job) and "parent" not in job


def is_on_demand(job: StoredJob) -> bool:
    return job["kind"] == Kind.CALL or "is_guest" in job or is_enqueued(job)


def is_coming(job: StoredJob) -> bool:
    return _is_unstarted(job) and is_enqueued(job)


def _is_unstarted(job: StoredJob) -> bool:
    return job["state"] in UNFINISHED and job["state"] != State.RUNNING and "started" not in job
