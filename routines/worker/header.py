"""Reads the header that ties a message to its job."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from routines.model import names
from routines.model.states import PLAIN_KINDS
from routines.store import Store


class Header(NamedTuple):
    """What a message says of its job. As a list, it is the header's value."""

    namespace: str
    kind: str
    routine: str
    job_id: str

    @property
    def is_plain(self) -> bool:
        return self.kind in PLAIN_KINDS


def read_header(store: Store, request: Mapping[str, Any]) -> Header | None:
    """Return the header among a request's fields, if this namespace sent the message."""
    # An eager request has it only in `headers`, which Sentry and ddtrace may replace with their own.
    match request.get(names.HEADER) or nested_headers(request).get(names.HEADER):
        case [store.namespace, str(kind), str(routine), *named]:
            id = request.get("id")
            header = Header(store.namespace, kind, routine, str(named[0] if named else id))
            # On a worker that shows tasks this header, they may pass it on to the tasks that they start.
            is_borrowed = header.is_plain and request.get("parent_id") not in (None, id) and named != [id]
            return None if is_borrowed else header
    return None


def nested_headers(request: Mapping[str, Any]) -> Mapping[str, Any]:
    """Return the request's field named `headers`, which a task sees in place of the message's headers."""
    nested = request.get("headers")
    return nested if isinstance(nested, Mapping) else {}
