"""Jobs' transitions. Each method is one script, and `model/states.py` holds the table they all obey."""

from collections.abc import Mapping, Sequence
from typing import NotRequired, TypedDict

from routines.model.states import State
from routines.model.stored_job import StoredJob
from routines.store.link import Meanwhile
from routines.store.scripts import StorePart, script


class Started(TypedDict):
    """What a worker needs to run a job."""

    now: int
    job: StoredJob
    entry: NotRequired[str]
    flow: NotRequired[str]
    progress: NotRequired[str]
    overlaps: NotRequired[bool]  # It has not started, as another job has its overlap lock.


class SentGroup(TypedDict):
    """Jobs whose messages went the same way. `expires` and `eta` are in milliseconds from now."""

    ids: list[str]
    queue: str
    acks_late: NotRequired[bool]
    priority: NotRequired[bool]
    expires: NotRequired[int]
    eta: NotRequired[int]
    broadcast: NotRequired[bool]


class JobStore(StorePart):
    @script("create")
    def create(
        self,
        jobs: Sequence[StoredJob],
        *,
        overlap: str,
        route: str | None,
        serial: bool = False,
        change: Mapping[str, str | None] | None = None,
    ) -> list[str]:
        """Record jobs that no timer made, and return the ids that the caller must send."""

    @script("sent")
    def mark_sent(
        self,
        groups: Sequence[SentGroup],
        failures: Sequence[tuple[str, str, str]],
        meanwhile: Meanwhile = None,
    ) -> None:
        """A failure is (id, ending, reason), for a job whose message could not be made."""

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
    ) -> Started | None:
        """Begin an attempt under this token, unless the job must not run."""

    @script("checkpoint")
    def checkpoint(
        self, id: str, token: str, *, progress: str | None = None, steps: str | None = None
    ) -> bool:
        """Renew the lease, save any progress, and return whether the attempt is still the job's."""

    @script("finish")
    def finish(
        self,
        id: str,
        token: str,
        *,
        state: State,
        reason: str | None = None,
        error: str | None = None,
        steps: str | None = None,
        delay: int | None = None,
        seen: Sequence[str] | None = None,
        empty: bool | None = None,
        retries: int | None = None,
        queue: str | None = None,
        unknown_since: int | None = None,
    ) -> bool:
        """Record how an attempt ended, and return whether it was still the job's."""

    @script("fan_out")
    def fan_out(
        self, id: str, token: str, rows: Sequence[tuple[str, str, int]], *, stored_agents: bool
    ) -> list[tuple[str, str]] | None:
        """Give each (agent, route, delay) a child. Return the (id, agent) to send, or None if superseded."""

    def cancel_pending_children(self, parent: StoredJob) -> list[str]:
        """Record as cancelled the children of a cancelled fan-out that still waited their turn."""
        ids = []
        for share in parent.get("shares", ()):
            for page in self._link.scan("ZSCAN", f"share:waiting:{share}", "MATCH", f"{parent['id']}\t*"):
                ids += self._record_children(share, list(page))
        return ids

    @script("record_children")
    def _record_children(self, share: str, members: Sequence[str]) -> list[str]: ...

    @script("cancel")
    def cancel(self, ids: Sequence[str], reason: str, *, state: State = State.CANCELLED) -> list[str]:
        """End the jobs that are unfinished, and return their ids."""

    @script("put_back")
    def put_back(self, ids: Sequence[str], *, unknown: str | None = None) -> None:
        """Have jobs sent again. With `unknown`, that is the reason to wait for a worker with newer code."""

    @script("lose")
    def lose(self, queue: str, *, before: int, was_empty: bool, has_reader: bool) -> bool:
        """Deal with a page of jobs whose messages are lost, and return whether there may be more."""
