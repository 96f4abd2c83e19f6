"""The enqueued jobs of a backup: those that have yet to start."""

import uuid
from collections.abc import Iterator, Sequence
from typing import Any, Protocol

from routines.definitions.catalog import Catalog
from routines.definitions.declarations import allowed_task
from routines.definitions.planner import Declaration
from routines.definitions.requests import Request, RequestReader
from routines.errors import InvalidInput
from routines.model import names
from routines.model.calls import Call
from routines.model.checks import check_fields, check_id, from_json, located, stored_json
from routines.model.entry import Entry
from routines.model.records import Change
from routines.model.states import Kind
from routines.model.stored_job import StoredJob
from routines.publish.routing import Routes
from routines.schedule.values import moment, to_datetime
from routines.store import Store

_SHARED = ("agent", "key", "limits")
_FIELDS = ("id", "task", "flow", "at", "items", *_SHARED, *Call._fields)


def export_jobs(store: Store) -> list[dict[str, Any]]:
    rows = {row["id"]: row for page in store.enqueued.unstarted() for row in _rows(store, page)}
    return sorted(rows.values(), key=lambda row: (row["at"], row["id"]))


def _rows(store: Store, jobs: Sequence[StoredJob]) -> Iterator[dict[str, Any]]:
    calls, saved = store.enqueued.calls(jobs), [job["id"] for job in jobs if "saved" in job]
    checkpoints = dict(zip(saved, store.enqueued.checkpoints(saved), strict=True))
    for job in jobs:
        row = {"id": job["id"], "at": to_datetime(job["slot"]).isoformat()}
        row |= {name: job.get(name) for name in _SHARED if name in job}  # type: ignore[misc]
        if job["kind"] == Kind.FLOW:
            items = from_json(checkpoints.get(job["id"]) or "{}")
            yield row | {"flow": job["routine"].removeprefix(names.FLOW)} | items
        elif call := calls.get(job["id"]):
            given = {name: from_json(text) for name, text in call._asdict().items() if text}
            yield row | {"task": job["routine"].removeprefix(names.TASK)} | given


class JobQueue(Protocol):
    def check_room(self, requests: Sequence[Request]) -> None: ...

    def add(self, requests: Sequence[Request], *, has_room: bool) -> list[str]: ...


class SavedJobs:
    """Checks a backup's jobs at once. They are stored later, as they may need the flows that are `coming`."""

    def __init__(
        self,
        store: Store,
        catalog: Catalog,
        queue: JobQueue,
        specs: list[Any],
        coming: Sequence[Declaration],
        not_before: int | None,
    ) -> None:
        self._store, self._catalog, self._queue = store, catalog, queue
        named = {f"{names.FLOW}{spec['flow']}" for spec in specs if isinstance(spec, dict) and "flow" in spec}
        self._flows = store.timers.entries(list(named))
        self._flows |= {flow.id: Entry(0, 0, flow.definition) for flow in coming if flow.id in named}
        self._reader = RequestReader(store, catalog, Routes(catalog), self._flows)
        self._requests: list[Request] = []
        self._skipped: list[str] = []
        for position, spec in enumerate(specs, 1):
            with located(f"job number {position}"):
                self._read(dict(check_fields(spec, _FIELDS, "job")), not_before or 0)
        queue.check_room(self._requests)

    def restore(self, *, dry_run: bool) -> list[Change]:
        ids = [request.id for request in self._requests]
        known = {job["id"] for job in self._store.history.read(ids)}
        if not dry_run:
            flows = self._store.timers.entries(list(self._flows))
            for job in (request.row["job"] for request in self._requests):
                if job["routine"] in flows:
                    job["gen"] = flows[job["routine"]].generation
            self._queue.add(self._requests, has_room=True)
        changes = [Change("job", id, "unchanged" if id in known else "created") for id in ids]
        return changes + [Change("job", id, "skipped") for id in self._skipped]

    def _read(self, fields: dict[str, Any], not_before: int) -> None:
        id = _job_id(fields.pop("id", None))
        is_wanted = moment("at", fields.get("at")) >= not_before
        if "flow" in fields:
            fields["id"] = check_id("flow", fields.pop("flow"))
            flow = self._flows.get(names.FLOW + fields["id"])  # It may have been deleted, or passed on.
            is_wanted &= bool(flow and flow.definition.agent in ("", fields.get("agent")))
        if not is_wanted:
            self._skipped.append(id)
            return
        if "id" in fields:
            request = self._reader.flow(fields)
        else:
            call = Call(*(_text(name, fields.get(name)) for name in Call._fields))
            request = self._reader.restored(allowed_task(self._catalog, fields.get("task")), fields, call)
        if "key" not in fields:
            request.row["job"]["id"], request.row["may_exist"] = id, True
        self._requests.append(request)


def _job_id(given: object) -> str:
    try:
        return str(uuid.UUID(check_id("id", given)))
    except ValueError:
        raise InvalidInput("id: must be a job's id") from None


def _text(field: str, value: object) -> str:
    if value is not None and not isinstance(value, list if field == "args" else dict):
        raise InvalidInput(f"{field}: must be {'a list' if field == 'args' else 'an object'}")
    return "" if value is None else stored_json(field, value)
