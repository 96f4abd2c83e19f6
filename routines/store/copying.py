"""Copies ended jobs to the archive. A job stays marked in Redis until its copy is committed."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

from routines.model.match import Match
from routines.model.states import ENDED
from routines.store.history import History
from routines.store.link import pairs
from routines.store.scripts import StorePart, script

if TYPE_CHECKING:
    from routines.store.archive.rows import Archive

PAGE = 1000
_DETAILS_AT_ONCE = 100  # Each may be large.


class CopyStatus(NamedTuple):
    is_open: bool
    waiting: int
    waiting_since: int | None
    dropped: int  # Records that were deleted for lack of memory before they were copied.
    dropped_at: int | None


class Copying(StorePart):
    @script("open_archive")
    def open(self, birth: str | None = None) -> bool:
        """Have ended jobs marked from now on. Mark a page of the earlier ones, and say if more are left.

        A database of another `birth` than the last gets all that Redis holds.
        """

    def close(self) -> None:
        """Let retention go on without an archive."""
        self._link.each("UNLINK", ("archive", "unarchived"))

    def status(self) -> CopyStatus:
        command = self._link.command
        flat, waiting, first = self._link.send(
            command("HGETALL", "archive"),
            command("ZCARD", "unarchived"),
            command("ZRANGE", "unarchived", 0, 0, "WITHSCORES"),
        )
        state, since = pairs(flat), int(float(first[1])) if first else None
        dropped_at = int(state["dropped_at"]) if "dropped_at" in state else None
        return CopyStatus(bool(state), waiting, since, int(state.get("dropped", 0)), dropped_at)

    def copy(self, archive: "Archive") -> tuple[int, str]:
        """Copy a page of the marked jobs. Return their number, and the database's birth."""
        link, history = self._link, History(self._link)
        with archive.database.writing() as (connection, birth):
            # Only marks from before this moment, so that any later change has another score.
            flat = link.call(
                "ZRANGEBYSCORE", "unarchived", 0, f"({link.now()}", "WITHSCORES", "LIMIT", 0, PAGE
            )
            marks = pairs(flat)
            jobs = [job for job in history.read(list(marks)) if job["state"] in ENDED]
            ids = [job["id"] for job in jobs]
            details = [
                each
                for start in range(0, len(ids), _DETAILS_AT_ONCE)
                for each in history.details(ids[start : start + _DETAILS_AT_ONCE])
            ]
            archive.put(connection, list(zip(jobs, details, strict=True)))
        if marks:
            self.open(birth)  # First, so that a later database is known to lack these.
            self._unmark(list(marks.items()))
        return len(marks), birth

    def expire(self, archive: "Archive") -> int:
        """Delete a page of the rows that are past the archive's own age. Return their number."""
        if not (age := self._link.settings.archive_keep_for):
            return 0
        with archive.database.writing() as (connection, _):
            jobs = [
                job for job, _ in archive.remove(connection, Match(ends=(0, self._link.now() - age)), PAGE)
            ]
            # Before the commit, or a backfill could take a deleted run for one that never was.
            if runs := [(job["routine"], job["slot"], job["state"]) for job in jobs if "parent" not in job]:
                self._note_expired(runs)
        return len(jobs)

    @script("unmark_archived")
    def _unmark(self, marks: Sequence[tuple[str, str]]) -> None: ...

    @script("note_expired")
    def _note_expired(self, runs: Sequence[tuple[str, int, str]]) -> None: ...
