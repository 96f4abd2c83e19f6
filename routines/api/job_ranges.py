"""Finds the jobs whose slots lie in a range of time, a page at a time."""

from collections.abc import Iterable, Iterator, Mapping
from itertools import chain, islice
from typing import NamedTuple

from routines.errors import InvalidInput
from routines.model.batches import batched
from routines.model.checks import check_id
from routines.model.names import SYSTEM
from routines.model.states import State
from routines.model.stored_job import StoredJob
from routines.schedule.values import LAST_MOMENT, Moment, choice, moment
from routines.store.history import History

_PAGE = 200


class JobFilter(NamedTuple):
    """`fields` are those that a record must have. Its slot is from `since` on, and before `until`."""

    fields: Mapping[str, str]
    since: int
    until: int

    @classmethod
    def read(cls, since: Moment | None, until: Moment | None, state: object, **ids: object) -> "JobFilter":
        fields = {name: check_id(name, value) for name, value in ids.items() if value is not None}
        if state is not None:
            fields["state"] = choice("state", state, tuple(State))
        first = 0 if since is None else moment("since", since)
        end = LAST_MOMENT if until is None else moment("until", until)
        if end < first:
            raise InvalidInput("until: must not be before `since`")
        return cls(fields, first, end)

    def matches(self, record: StoredJob) -> bool:
        return self.since <= record["slot"] < self.until and self.fields.items() <= record.items()


def list_range(
    history: History, wanted: JobFilter, offset: int, most: int, depth: int
) -> tuple[list[StoredJob], int]:
    """Return a page of the matches, newest first, and their number. A search reads `depth` jobs at most."""
    fields, slots = wanted.fields, (wanted.since, wanted.until)
    owner = next((name for name in ("parent", "agent", "routine") if name in fields), None)
    if owner and owner != "parent" and len(fields) == 1:
        ids, total = history.ids_of(owner, fields[owner], offset, most, slots)
        return list(chain.from_iterable(_read(history, ids))), total
    if owner:
        found = iter(history.ids_of(owner, fields[owner], 0, depth, None if owner == "parent" else slots)[0])
    else:
        found = history.ids_near(fields.get("state"), *slots, depth)
    records = {record["id"]: record for page in _read(history, found) for record in page}
    if fields.keys() == {"routine", "state"}:
        parents = [id for id, record in records.items() if record.get("children") or record.get("open")]
        children = chain.from_iterable(page for id in parents for page in history.children(id))
        records |= {child["id"]: child for child in islice(children, depth)}
    matches = sorted(filter(wanted.matches, records.values()), key=lambda record: -record["slot"])
    return matches[offset : offset + most], len(matches)


def walk(history: History, wanted: JobFilter) -> Iterator[list[StoredJob]]:
    """Yield every match once, fan-outs' children included, and hold only a page of them."""
    fields, slots = wanted.fields, (wanted.since, wanted.until)
    if "parent" in fields:
        ids = history.walk("parent", fields["parent"])
    elif "agent" in fields:
        ids = history.walk("agent", fields["agent"], slots)
    else:
        ids = history.walk("routine", fields.get("routine"), slots)
        if fields.get("routine", SYSTEM).startswith(SYSTEM):  # A child may have outlived its parent.
            ids = chain(ids, history.walk("parent", None))
    for page in _read(history, ids):
        yield list(filter(wanted.matches, page))


def _read(history: History, ids: Iterable[str]) -> Iterator[list[StoredJob]]:
    return map(history.read, batched(ids, _PAGE))
