"""Reads what a source yields, so that a bad row stops no other."""

import pickle
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import partial
from hashlib import blake2b
from typing import Any, NamedTuple

from routines.definitions.agents import read_agent
from routines.definitions.catalog import Catalog
from routines.definitions.declarations import flow_declaration, routine_declaration
from routines.definitions.planner import Declaration
from routines.errors import InvalidInput, NotAllowed
from routines.model.checks import check_id, check_list, error_text
from routines.model.names import FLOW
from routines.schedule.timing import RECURRENCES
from routines.store.agents import AgentRow

_EMPTY_FIELDS: dict[str, object] = {"tz": "", "metadata": {}, "weight": 1, "limits": {}}


class BadRow(NamedTuple):
    id: str | None  # None if not even that can be read.
    problem: str
    denied: str | None = None  # Its task, if that is not allowed.
    agent: str | None = None  # The one that it names.


class Unread(NamedTuple):
    """A row as it was yielded. Checking one costs several times more than seeing that it is as before."""

    id: str
    content: bytes
    read: Callable[[], "Row"]

    def digest(self, definition: str, flow: str | None) -> str:
        """Return a digest of the row with what it is stored as, so that a change to either shows."""
        return blake2b(self.content + f"{definition}{flow}".encode(), digest_size=7).hexdigest()


Row = Declaration | AgentRow | BadRow | Unread  # Each starts with its id.


def read_rows(of: str, function: Callable[[], Iterable[Any] | None], catalog: Catalog) -> Iterator[Row]:
    readers: dict[str, Callable[[Any], Row]] = {
        "routines": lambda spec: routine_declaration(catalog, _without_blanks(spec), may_be_over=True),
        "flows": lambda spec: flow_declaration(catalog, _without_blanks(spec), may_be_over=True),
        "agents": lambda spec: _read_agent(catalog, spec),
    }
    prefix = FLOW if of == "flows" else ""

    def read(spec: Any) -> Row:
        try:
            return readers[of](spec)
        except Exception as error:
            fields = spec if isinstance(spec, Mapping) else {}
            agent = _id_of({"id": fields.get("agent")}, "")
            return bad_row(_id_of(fields, prefix), error, fields.get("task"))._replace(agent=agent)

    def read_copy(pickled: bytes) -> Row:
        """A source may fill one dict again and again. The pickle never leaves this process."""
        return read(pickle.loads(pickled))

    if (specs := function()) is None:
        raise InvalidInput(f"the source returned None; it must yield its {of}, or return a list of them")
    for spec in check_list(f"the {of} that the source returned", specs):
        is_plain = of != "agents" and type(spec) is dict
        if is_plain and (id := _id_of(spec, prefix)) and (pickled := _pickled(spec)):
            yield Unread(id, pickled, partial(read_copy, pickled))
        else:
            yield read(spec)


def agent_of(row: Row) -> str | None:
    """Return the agent that a routine's row names."""
    read = row.read() if isinstance(row, Unread) else row
    if isinstance(read, Declaration):
        return read.definition.agent or None
    return read.agent if isinstance(read, BadRow) else None


def reading_rules(catalog: Catalog) -> str:
    """Return a digest of what decides how a row is read. When it changes, every row is checked again."""
    registry, timing = catalog.registry, (dict(catalog.settings.aliases), str(catalog.app.timezone))
    declared = catalog.allowed_tasks(), registry.allowed_patterns, registry.steps, registry.limits
    return blake2b(repr([timing, *map(sorted, declared)]).encode(), digest_size=8).hexdigest()


def bad_row(id: str | None, error: Exception, task: object = None) -> BadRow:
    denied = str(getattr(task, "name", task)).strip() if isinstance(error, NotAllowed) else None
    return BadRow(id, str(error) if isinstance(error, InvalidInput) else error_text(error), denied)


def _without_blanks(spec: object) -> object:
    """A table has a column for each kind of recurrence, and Django leaves unused text columns empty."""
    if not isinstance(spec, Mapping):
        return spec
    # With no recurrence at all they stay, and are refused: a flow would silently become a manual one.
    optional = ("tz", *RECURRENCES) if any(map(spec.get, RECURRENCES)) else ("tz",)
    return {name: value for name, value in spec.items() if not (name in optional and value == "")}


def _read_agent(catalog: Catalog, spec: object) -> AgentRow:
    """A column that has become NULL must clear its field, which None does not in `agents.save`."""
    if not isinstance(spec, Mapping):
        return read_agent(catalog, {"id": spec})
    cleared = {name: empty for name, empty in _EMPTY_FIELDS.items() if spec.get(name, empty) is None}
    return read_agent(catalog, {**spec, **cleared})


def _id_of(fields: Mapping[str, Any], prefix: str) -> str | None:
    try:
        return prefix + check_id("id", fields.get("id"), prefix)
    except InvalidInput:
        return None


def _pickled(spec: dict[str, Any]) -> bytes | None:
    try:
        return pickle.dumps(spec | {"task": spec["task"].name} if hasattr(spec.get("task"), "name") else spec)
    except Exception:
        return None
