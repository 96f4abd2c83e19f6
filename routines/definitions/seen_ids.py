"""The ids that a sync has met. They spill to a temporary file, so memory is level at any size."""

import sqlite3
from collections.abc import Sequence

_CACHE_KIB = 8192


class SeenIds:
    def __init__(self) -> None:
        self._database = sqlite3.connect("")  # SQLite deletes a database with no name as it is closed.
        self._database.executescript(
            f"PRAGMA cache_size = -{_CACHE_KIB}; PRAGMA journal_mode = OFF;"
            "CREATE TABLE seen (id TEXT PRIMARY KEY, number INTEGER) WITHOUT ROWID;"
        )
        self._count = 0

    def add(self, ids: Sequence[str]) -> set[int]:
        """Return the positions of the ids that had been met before."""
        first, self._count = self._count, self._count + len(ids)
        rows = list(zip(ids, range(first, self._count), strict=True))
        if self._database.executemany("INSERT OR IGNORE INTO seen VALUES (?, ?)", rows).rowcount == len(ids):
            return set()
        return {number - first for id, number in rows if self._number(id) != number}

    def __contains__(self, id: str) -> bool:
        return self._number(id) is not None

    def close(self) -> None:
        self._database.close()

    def _number(self, id: str) -> int | None:
        found = self._database.execute("SELECT number FROM seen WHERE id = ?", (id,)).fetchone()
        return found[0] if found else None
