"""What changes a limit at run time: numbers that were set, holds, and permits for running jobs."""

from collections.abc import Mapping, Sequence
from typing import NotRequired, TypedDict, cast

from routines.model.names import AGENT_LIMIT
from routines.model.routes import Limit
from routines.store.link import read_object
from routines.store.scripts import StorePart, script


class Acquired(TypedDict):
    now: int
    again: NotRequired[int]  # When to ask again. Absent if the job has its permit.


class LimitStore(StorePart):
    """Where a method takes an `agent`, that is empty for a limit that all share."""

    def numbers(self) -> dict[str, Limit]:
        """Return what `rt.set_limit` has set, by name."""
        texts = self._link.fields("set_limits")
        return {name: cast(Limit, found) for name, text in texts.items() if (found := read_object(text))}

    @script("set_limit")
    def set(self, name: str, numbers: str | None, change: Mapping[str, str | None]) -> bool: ...

    @script("hold_limit")
    def hold(self, name: str, agent: str, length: int) -> None: ...

    def held_until(self, name: str, agent: str = "") -> int | None:
        moment = int(self._link.call("ZSCORE", "limit:holds", f"{name}\t{agent}") or 0)
        return moment if moment > self._link.now() else None

    def lift_holds(self, name: str) -> bool:
        """Return whether any was in force."""
        now, has_lifted = self._link.now(), False
        for page in self._link.scan("ZSCAN", "limit:holds", "MATCH", f"{name}\t*"):
            if held := [semaphore for semaphore, moment in page.items() if int(moment) > now]:
                has_lifted |= bool(self._link.call("ZREM", "limit:holds", *held))
        return has_lifted

    def serve_waiters(self, name: str) -> None:
        """Have a beat ask again for the jobs that wait for a limit."""
        pattern = f"limit\t{'' if name == AGENT_LIMIT else name}\t*"
        for page in filter(None, self._link.scan("ZSCAN", "resources", "MATCH", pattern)):
            self._serve_now(list(page))

    @script("serve_now")
    def _serve_now(self, resources: Sequence[str]) -> None: ...

    @script("acquire")
    def acquire(self, name: str, agent: str, *, member: str, limit: Limit) -> Acquired:
        """Take the permit `member`, of a limit that the caller's code declares as `limit`."""
