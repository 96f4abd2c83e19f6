"""Takes an agent's jobs from it: they are stopped, and then erased or given another name."""

from collections.abc import Iterator, Sequence
from typing import Literal

from routines.model.batches import batched
from routines.model.states import UNFINISHED
from routines.model.stored_job import StoredJob
from routines.store.history import History
from routines.store.scripts import StorePart, script

PAGE = 200


class AgentJobs(StorePart):
    @script("begin_erasure")
    def begin_erasure(self, agent: str) -> None: ...

    @script("find_erased")
    def erased(self, agents: Sequence[str], *, renews: bool) -> list[str]: ...

    def pages(self, agent: str) -> Iterator[list[StoredJob]]:
        history = History(self._link)
        return map(history.read, batched(history.walk("agent", agent), PAGE))

    def stop(self, jobs: Sequence[StoredJob], reason: str) -> list[StoredJob]:
        """Return the jobs as they have ended."""
        ids = [job["id"] for job in jobs]
        self._stop(ids, reason)
        return [job for job in History(self._link).read(ids) if job["state"] not in UNFINISHED]

    @script("stop_jobs")
    def _stop(self, ids: Sequence[str], reason: str) -> None: ...

    @script("erase_jobs")
    def erase(self, rows: Sequence[tuple[str, StoredJob | Literal[False]]]) -> None:
        """Delete ended jobs. One that comes with a record is replaced by it."""

    @script("uncount_children")
    def uncount(self, agent: str, rows: Sequence[tuple[str, str]]) -> list[tuple[str, str]]:
        """Take children, each as its parent and state, out of the counts. Return those of no parent here."""
