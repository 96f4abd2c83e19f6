"""The bulky part of a job's record: its arguments, its result, and each attempt with what it logged."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from routines.model.states import ENDED, State
from routines.model.stored_job import StoredJob
from routines.schedule.values import to_datetime


@dataclass(frozen=True)
class LogLine:
    """One record that a job logged through `logging`. `message` ends with the traceback, if it had one."""

    at: datetime
    level: str
    logger: str
    message: str


@dataclass(frozen=True)
class AttemptRecord:
    """One attempt at a job. One that costs no attempt, such as a snooze, shares its `number` with the next.

    `state` is "running", "stopping", "retried", "snoozed", "interrupted", or a state that a job ends in.
    """

    number: int
    state: str
    worker: str | None
    sent_at: datetime | None
    started_at: datetime
    ended_at: datetime | None  # If its worker died, when that was noticed.
    step: str | None  # The step that a flow is in, or was in when it failed or was lost.
    error: str | None
    traceback: str | None
    log: list[LogLine]  # Its last lines, oldest first.
    lines_left_out: int

    @classmethod
    def read(cls, row: Mapping[str, Any]) -> "AttemptRecord":
        log = [LogLine(to_datetime(line[0]), *line[1:4]) for line in row.get("log") or ()]
        return cls(
            number=row.get("number", 1),
            state=row["state"],
            worker=row.get("worker"),
            sent_at=to_datetime(row["sent"]) if row.get("sent") else None,
            started_at=to_datetime(row["started"]),
            ended_at=to_datetime(row["ended"]) if row.get("ended") else None,
            step=row.get("step"),
            error=row.get("error"),
            traceback=row.get("traceback"),
            log=log,
            lines_left_out=row.get("logged", 0) - len(log),
        )


@dataclass(frozen=True)
class JobDetails:
    """What a job was given, returned and logged. `arguments` and `result` are JSON, cut short if long."""

    arguments: str | None
    result: str | None
    attempts: list[AttemptRecord]  # Oldest first.
    attempts_left_out: int  # They came after the first.

    @classmethod
    def read(cls, record: StoredJob, stored: Mapping[str, Any]) -> "JobDetails":
        rows = list(stored.get("attempts") or ())
        if "started" in record and not record.get("is_noted"):
            rows.append(_latest_attempt(record, stored.get("live") or {}))
        attempts = [AttemptRecord.read(row) for row in rows]
        return cls(stored.get("arguments"), stored.get("result"), attempts, stored.get("left_out", 0))


def _latest_attempt(record: StoredJob, live: Mapping[str, Any]) -> dict[str, Any]:
    """An attempt that runs, or that had nothing to add, is described by the job's own fields."""
    state = "stopping" if "stopping" in record else record["state"]
    is_running = state in (State.RUNNING, "stopping")
    return {
        **live,
        "step": None if state == State.SUCCEEDED else live.get("step"),
        "number": record.get("attempt", 1),
        "state": state if is_running or state in ENDED else "interrupted",
        "worker": record.get("worker"),
        "sent": record.get("last_sent" if "last_started" in record else "sent"),
        "started": record.get("last_started", record["started"]),
        "ended": record["since"] if state in ENDED else None,
        "error": None if is_running else record.get("error"),
    }
