"""What the Python API returns about sources."""

from dataclasses import dataclass, field
from datetime import datetime
from typing import Literal


@dataclass(frozen=True)
class SourceStatus:
    """A source, and how its latest sync went."""

    name: str
    of: str  # "routines", "flows" or "agents".
    # "degraded" has bad rows, and "overdue" has missed three syncs.
    status: Literal["synced", "pending", "paused", "overdue", "degraded", "failed", "idle"]
    routine: str  # The id of the routine whose jobs are its syncs.
    edit_at: str  # Where to change what it owns.
    owned: int
    synced_at: datetime | None  # When it was last read to its end.
    seconds: float | None  # How long that took.
    changes: dict[str, int]  # By "created", "updated", "rescheduled" or "retired".
    error: str | None  # Why a later sync failed.
    bad_rows: int
    problems: dict[str, str]  # Those of the first hundred bad rows, by id.
    denied: list[str]  # The tasks that bad rows name, and `rt.allow` does not.
    idle: str | None  # Why a built-in source is not followed.
    problem_agents: dict[str, str] = field(default_factory=dict)  # The agents that those rows name, by id.
