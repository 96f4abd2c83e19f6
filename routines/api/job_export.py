"""Writes job records for an audit, with their secrets masked."""

import csv
import io
from collections.abc import Iterable, Iterator
from datetime import datetime

import orjson

from routines.model.masking import mask
from routines.model.records import JobRecord

FORMATS = ("jsonl", "csv")
_COLUMNS = (
    *("id", "routine", "agent", "parent", "kind", "trigger", "state", "attempts"),
    *("slot", "created_at", "sent_at", "started_at", "ended_at", "queue", "worker", "reason", "error"),
)
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r", "\n")


def export_lines(jobs: Iterable[JobRecord], format: str) -> Iterator[str]:
    if format == "csv":
        yield _csv_line((*_COLUMNS, "arguments", "result"))
    for job in map(mask, jobs):
        if format == "csv":
            cells = [getattr(job, name) for name in _COLUMNS]
            yield _csv_line((*cells, job.details.arguments, job.details.result))
        else:
            yield orjson.dumps(job, option=orjson.OPT_APPEND_NEWLINE).decode()


def _csv_line(cells: Iterable[object]) -> str:
    line = io.StringIO()
    csv.writer(line, quoting=csv.QUOTE_ALL).writerow(map(_cell, cells))
    return line.getvalue()


def _cell(value: object) -> str:
    """A spreadsheet would run text that begins like a formula, and shows it as text after an apostrophe."""
    text = value.isoformat() if isinstance(value, datetime) else "" if value is None else str(value)
    is_formula = text.startswith(_FORMULA_STARTS) or text.lstrip().startswith(_FORMULA_STARTS)
    return f"'{text}" if is_formula else text
