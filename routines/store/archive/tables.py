"""The archive's tables, as docs/operating/archive.md describes them, and a job as one of their rows."""

from collections.abc import Mapping
from typing import Any, cast

import orjson
from sqlalchemy import Boolean, Column, DateTime, Executable, Index, Integer, MetaData, String, Table, Text
from sqlalchemy.dialects import mysql, postgresql, sqlite
from sqlalchemy.types import TypeEngine

from routines.model.masking import mask_data, mask_text
from routines.model.states import Trigger
from routines.model.stored_job import StoredJob
from routines.schedule.values import to_datetime

_MYSQL = ("mysql", "mariadb")
_NAME_LENGTH = 255


def _name(length: int = _NAME_LENGTH) -> TypeEngine[str]:
    """Ids compare and sort by their bytes, as in Redis, whatever the database's own collation."""
    postgres, binary = String(length, collation="C"), mysql.VARCHAR(length, collation="utf8mb4_bin")
    return String(length).with_variant(postgres, "postgresql").with_variant(binary, *_MYSQL)


_TIME = DateTime(timezone=True).with_variant(mysql.DATETIME(fsp=3), *_MYSQL)
_TEXT = Text().with_variant(mysql.MEDIUMTEXT(collation="utf8mb4_bin"), *_MYSQL)

metadata = MetaData()

jobs = Table(
    "routines_jobs",
    metadata,
    Column("id", _name(), primary_key=True),
    Column("namespace", _name(), primary_key=True),
    Column("routine", _name(), nullable=False),
    Column("agent", _name()),
    Column("parent", _name()),
    Column("is_child", Boolean, nullable=False),
    Column("kind", _name(20), nullable=False),
    Column("triggered_by", _name(20), nullable=False),
    Column("state", _name(20), nullable=False),
    Column("attempts", Integer, nullable=False),
    Column("slot", _TIME, nullable=False),
    Column("created_at", _TIME, nullable=False),
    Column("started_at", _TIME),
    Column("ended_at", _TIME, nullable=False),
    Column("reason", _TEXT),
    Column("error", _TEXT),
    Column("record", _TEXT, nullable=False),
    Column("details", _TEXT),
    Index("routines_jobs_agent", "namespace", "agent", "slot"),
    Index("routines_jobs_routine", "namespace", "routine", "is_child", "slot"),
    Index("routines_jobs_parent", "namespace", "parent", "agent"),
    Index("routines_jobs_state", "namespace", "state", "ended_at"),
    Index("routines_jobs_slot", "namespace", "slot"),
    Index("routines_jobs_end", "namespace", "ended_at"),
)

waivers = Table(
    "routines_waivers",
    metadata,
    Column("namespace", _name(), nullable=False),
    Column("routine", _name(), nullable=False),
    Column("record", _TEXT, nullable=False),
    Index("routines_waivers_routine", "namespace", "routine"),
)

# One row, which every writer locks.
about = Table(
    "routines_archive",
    metadata,
    Column("id", Integer, primary_key=True, autoincrement=False),
    Column("format", Integer, nullable=False),
    Column("birth", _name(32), nullable=False),  # Random, so that beats notice a new database.
)


def upsert(dialect: str) -> Executable:
    """Return the statement that inserts a job's row, or replaces it."""
    names = [column.name for column in jobs.c if not column.primary_key]
    if dialect in _MYSQL:
        own = mysql.insert(jobs)
        return own.on_duplicate_key_update({name: own.inserted[name] for name in names})
    new = sqlite.insert(jobs) if dialect == "sqlite" else postgresql.insert(jobs)
    changes = {name: new.excluded[name] for name in names}
    return new.on_conflict_do_update(index_elements=jobs.primary_key, set_=changes)


def row_of(namespace: str, job: StoredJob, details: Mapping[str, Any]) -> dict[str, Any]:
    record = _masked(job)
    return {
        "id": job["id"][:_NAME_LENGTH],
        "namespace": namespace,
        "routine": _storable(job["routine"], _NAME_LENGTH),
        "agent": _storable(job.get("agent"), _NAME_LENGTH),
        "parent": job.get("parent"),
        "is_child": "parent" in job,
        "kind": job["kind"],
        "triggered_by": job.get("trigger", Trigger.SCHEDULE.value),
        "state": job["state"],
        "attempts": job.get("attempt", 0),
        "slot": to_datetime(job["slot"]),
        "created_at": to_datetime(job["created"]),
        "started_at": to_datetime(job["started"]) if "started" in job else None,
        "ended_at": to_datetime(job["since"]),
        "reason": _storable(record.get("reason")),
        "error": _storable(record.get("error")),
        "record": orjson.dumps(record).decode(),
        "details": orjson.dumps(mask_data(details)).decode() if details else None,
    }


def job_of(record: str) -> StoredJob:
    return cast(StoredJob, orjson.loads(record))


def _masked(job: StoredJob) -> StoredJob:
    record = job.copy()
    record.pop("token", None)
    record.pop("checked", None)  # It names an agent, which an erasure would not find here.
    record.pop("call", None)  # Its arguments are not masked.
    record.pop("stopping", None)  # Only Redis can tell for how long that stays true.
    if "reason" in job:
        record["reason"] = mask_text(job["reason"])
    if "error" in job:
        record["error"] = mask_text(job["error"])
    if '"error"' in job.get("steps", ""):
        record["steps"] = orjson.dumps(mask_data(orjson.loads(job["steps"]))).decode()
    return record


def _storable(text: str | None, longest: int | None = None) -> str | None:
    """PostgreSQL refuses a NUL, and one row must not hold up the rest. `record` has the text whole."""
    return text and text.replace("\0", "\ufffd")[:longest]
