"""The jobs that wait in the store, and what the gates go by. `lua/shared/waiting.lua` has the words."""

from collections.abc import Mapping, Sequence
from typing import TypedDict

from routines.model.batches import batched
from routines.model.routes import Limit, Wait
from routines.model.stored_job import StoredJob
from routines.store.history import History
from routines.store.jobs import Ready
from routines.store.link import pairs
from routines.store.scripts import StorePart, script

_SAMPLE = 20


class Review(TypedDict):
    jobs: list[Ready]  # Those that still wait.
    entries: dict[str, str]  # By routine.
    has_moved: bool


class WaitingStore(StorePart):
    @script("declare_code")
    def declare_code(self, limits: Mapping[str, Limit], async_code: Mapping[str, bool]) -> None:
        """Tell the store what a beat's code declares."""

    def set_readers(self, processes: Mapping[str, int]) -> None:
        """Record how many processes read each queue. Any other has none."""
        stored = self._link.numbers("readers")
        changes = {**dict.fromkeys(stored, 0), **processes}.items() - stored.items()
        for page in batched(changes, 200):
            self._set_readers(dict(page))

    @script("set_readers")
    def _set_readers(self, processes: Mapping[str, int]) -> None: ...

    @script("review")
    def review(self) -> Review:
        """Ask the gates again for a page of the jobs that have long waited."""

    @script("reroute")
    def reroute(self, rows: Sequence[tuple[str, str, str]]) -> int:
        """Move jobs that have not started, each given as (id, old queue, new queue). Return how many."""

    def has_any(self) -> bool:
        return bool(self._link.call("EXISTS", "resources"))

    def some_queued(self, queue: str) -> list[StoredJob]:
        return History(self._link).read(self._link.call("ZRANDMEMBER", f"jobs:queued:{queue}", 200))

    def permits(self, limit: str) -> tuple[int, int]:
        """Return how much is taken of a limit that all agents share: of `running`, and of its rate."""
        keys = (f"limit:permits:{limit}\t{suffix}" for suffix in ("", "\trate"))
        held, starts = self._link.each("ZCOUNT", keys, f"({self._link.now()}", "+inf")
        return held, starts

    def without_headway(self, since: int) -> list[tuple[Wait, int]]:
        """Return the lists that have longest had no turn, with when they last had one."""
        first = self._link.call("ZRANGEBYSCORE", "headway", "-inf", since, "WITHSCORES", "LIMIT", 0, _SAMPLE)
        return [(Wait.read(name), int(moment)) for name, moment in pairs(first).items()]
