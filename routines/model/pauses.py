"""Who paused what, from when to when."""

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple


class PauseSpan(NamedTuple):
    """One person's pause of one scope. `until` is None unless it is known to have been lifted."""

    scope: str  # "all", "routine" or "agent".
    since: int
    until: int | None
    by: str | None
    note: str | None

    @classmethod
    def read(cls, record: Mapping[str, Any]) -> "PauseSpan":
        return cls(
            record["scope"], record["since"], record.get("until_"), record.get("by"), record.get("note")
        )

    def covers(self, moment: int) -> bool:
        return self.since <= moment and (self.until is None or moment < self.until)

    def is_same(self, other: "PauseSpan") -> bool:
        """Whether both tell of one pause, perhaps before and after it was lifted."""
        return self._replace(until=None) == other._replace(until=None)


def pause_spans(records: Mapping[str, Mapping[str, Any]]) -> list[PauseSpan]:
    """Return every pause that the stored records of these scopes hold, oldest first."""
    return read_spans(
        {"scope": scope, "until_": record.get("until_"), **pause}
        for scope, record in records.items()
        for pause in (*record.get("earlier", ()), record, *record.get("also", ()))
    )


def read_spans(records: Iterable[Mapping[str, Any]]) -> list[PauseSpan]:
    return sorted(map(PauseSpan.read, records), key=lambda pause: pause.since)
