"""Turns a request for a job on demand into the row that stores it, refusing bad input."""

import os
import uuid
from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple

from routines.definitions.catalog import Catalog
from routines.definitions.declarations import allowed_task, options_text, task_arguments
from routines.definitions.describe import no_such_flow
from routines.definitions.source_edits import put_ahead_of_sync
from routines.errors import Conflict, InvalidInput
from routines.model import names
from routines.model.calls import LARGEST_INLINE, Call
from routines.model.checks import check_fields, check_id, check_list, located, stored_json
from routines.model.entry import Definition, Entry, entry_or_none
from routines.model.limits import LARGEST_ITEMS
from routines.model.specs import EnqueueSpec, FlowRunSpec
from routines.model.states import Kind
from routines.model.stored_job import StoredJob
from routines.publish.drafts import drafted, is_drafted
from routines.publish.routing import Routes
from routines.schedule.policy import Policy
from routines.schedule.values import duration, flag, limit_names, moment
from routines.store import Store
from routines.store.enqueued import Row

MOST_AT_ONCE = 100_000
_TASK_FIELDS, _FLOW_FIELDS = frozenset(EnqueueSpec.__annotations__), frozenset(FlowRunSpec.__annotations__)


class Request(NamedTuple):
    row: Row
    definition: Definition
    call: Call | None = None

    @property
    def id(self) -> str:
        return self.row["job"]["id"]


class RequestReader:
    """Serves one call. What it learns of a task or a flow, it learns once."""

    def __init__(
        self, store: Store, catalog: Catalog, routes: Routes, flows: dict[str, Entry] | None = None
    ) -> None:
        self._store = store
        self._catalog = catalog
        self._routes = routes
        self._is_drafted: dict[str, bool] = {}  # By allowed task.
        self._flows = flows or {}

    def each(self, specs: Iterable[Any], read: Callable[[Any], Request]) -> list[Request]:
        """Read every spec, so that one bad one stops the whole batch before anything is stored."""
        requests: list[Request] = []
        try:
            for spec in check_list("jobs", specs):
                if len(requests) == MOST_AT_ONCE:
                    raise InvalidInput(f"jobs: at most {MOST_AT_ONCE:,} can be enqueued in one call")
                requests.append(read(spec))
        except InvalidInput:
            with located(f"job number {len(requests) + 1}"):
                raise
        return requests

    def task(self, spec: object) -> Request:
        get, catalog = check_fields(spec, _TASK_FIELDS, "job").get, self._catalog
        name = getattr(get("task"), "name", get("task"))
        if not (isinstance(name, str) and name in self._is_drafted):
            name = allowed_task(catalog, name)
            self._is_drafted[name] = is_drafted(catalog.app, name)
        row = self._row(Kind.CALL, names.TASK + name, get)
        args, kwargs = task_arguments(catalog, name, get("args") or (), get("kwargs") or {})
        routing = get("options"), get("queue"), get("priority")
        call = Call(args, kwargs, "" if routing == (None, None, None) else options_text(*routing))
        if self._is_drafted[name]:
            queue = self._with_call({"job": row["job"].copy()}, call).row["job"]["queue"]
            call = drafted(catalog.app, name, row["job"]["id"], call, queue)
        return self._with_call(row, call)

    def restored(self, task: str, fields: Mapping[str, Any], call: Call) -> Request:
        """Read a job of a backup, whose call has been through the application's hooks already."""
        return self._with_call(self._row(Kind.CALL, names.TASK + task, fields.get), call)

    def _with_call(self, row: Row, call: Call) -> Request:
        job, text = row["job"], call.text
        if len(text) > LARGEST_INLINE:
            job["call"], row["call"] = True, text
        elif text:
            job["call"] = text
        return self._routed(row, call.definition(job["routine"], job.get("agent")), call)

    def flow(self, spec: object) -> Request:
        fields = check_fields(spec, _FLOW_FIELDS, "run")
        routine = names.FLOW + check_id("id", fields.get("id"))
        generation, _, definition = self._flows.get(routine) or self._read_flow(routine)
        row = self._row(Kind.FLOW, routine, fields.get, definition.agent)
        job = row["job"]
        job["gen"] = generation
        if job.get("agent", "") != definition.agent:
            if definition.agent:
                raise InvalidInput(f"agent: the flow belongs to {definition.agent!r}, and runs for no other")
            job["is_guest"] = True
        if (items := fields.get("items")) is not None:
            row["progress"], job["items"] = first_checkpoint(routine, items), "given"
        return self._routed(row, definition)

    def _read_flow(self, routine: str) -> Entry:
        (stored,) = self._store.timers.read([routine])
        if stored.entry is None:
            put_ahead_of_sync(self._store, self._catalog, routine)
            (stored,) = self._store.timers.read([routine])
        if stored.entry is None:
            raise no_such_flow(self._store, routine.removeprefix(names.FLOW))
        if not (entry := entry_or_none(stored.entry)):
            raise Conflict(f"id: the stored entry of {routine!r} cannot be read; declare it again")
        return self._flows.setdefault(routine, entry)

    def _row(self, kind: Kind, routine: str, get: Callable[[str], Any], owner: str = "") -> Row:
        agent, key, at, delay = get("agent"), get("key"), get("at"), get("delay")
        job: StoredJob = {"id": "", "kind": kind, "routine": routine}
        row: Row = {"job": job}
        if agent := owner if agent is None else check_id("agent", agent):
            job["agent"] = agent
        if key is None:
            job["id"] = _random_id()
        else:
            job["key"] = check_id("key", key)
            job["id"], row["may_exist"] = keyed_id(self._store.namespace, routine, agent, job["key"]), True
        if get("replace") is not None and flag("replace", get("replace")):
            if key is None:
                raise InvalidInput("replace: needs the `key` of the job that it replaces")
            row["replace"] = True
        if limits := get("limits"):
            job["limits"] = limit_names("limits", limits)
            self._catalog.check_policy(Policy(limits=job["limits"]))
        if at is not None and delay is not None:
            raise InvalidInput("delay: give either this or `at`")
        if at is not None:
            job["slot"] = moment("at", at)
        elif delay is not None:
            row["delay"] = duration("delay", delay)
        return row

    def _routed(self, row: Row, definition: Definition, call: Call | None = None) -> Request:
        job = row["job"]
        job.update(self._routes.of(job["kind"], job["routine"], definition, job.get("agent")))  # type: ignore[typeddict-item]
        return Request(row, definition, call)


def is_task_group(store: Store, catalog: Catalog, id: str) -> bool:
    """Say whether the id stands for a task's enqueued jobs."""
    return id.startswith(names.TASK) and (
        catalog.is_allowed(id.removeprefix(names.TASK)) or store.history.ids_of("routine", id, 0, 1)[1] > 0
    )


def keyed_id(namespace: str, routine: str, agent: str | None, key: str) -> str:
    return str(uuid.uuid5(uuid.NAMESPACE_OID, "\t".join((namespace, routine, agent or "", key))))


def first_checkpoint(routine: str, items: object) -> str:
    if not routine.startswith(names.FLOW):
        raise InvalidInput(f"items: {routine!r} is not a flow")
    if not isinstance(items, list | tuple):
        raise InvalidInput(f"items: must be a list, not {type(items).__name__}")
    return f'{{"items":{stored_json("items", items, LARGEST_ITEMS)}}}'


def _random_id() -> str:
    """A version 4 UUID, at a third of the cost of `uuid4`."""
    text = os.urandom(16).hex()
    return f"{text[:8]}-{text[8:12]}-4{text[13:16]}-a{text[17:20]}-{text[20:]}"
