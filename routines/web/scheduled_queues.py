"""The queues that routines send their jobs to, whether or not a job waits there now."""

import time
from collections.abc import Iterator

from routines import Routines
from routines.model.entry import ENTRY_FIELDS
from routines.model.names import kind_of
from routines.model.states import Kind
from routines.publish.routing import Routes

_FEW = 2000  # With more routines than this, an answer serves for a while.
_SERVES_FOR = 60  # Seconds.
_ROUTING = slice(ENTRY_FIELDS.index("task"), ENTRY_FIELDS.index("options") + 1, 2)
_answers: dict[Routines, tuple[float, dict[str, str]]] = {}


def scheduled_queues(rt: Routines) -> dict[str, str]:
    """Return each queue with one of its routines. Finding them takes a look at every routine."""
    read_at, queues = _answers.get(rt, (float("-inf"), {}))
    if rt.store.listing.count() <= _FEW or time.monotonic() - read_at > _SERVES_FOR:
        queues = _read(rt)
        _answers[rt] = time.monotonic(), queues
    return queues


def _routings(page: list[str]) -> Iterator[tuple[tuple[str, ...], str]]:
    """Yield each enabled routine's task and options, which decide its queue, with its id."""
    for id, text in zip(page[::2], page[1::2], strict=True):
        if '"enabled":false' not in text:
            yield tuple(text.split("\t")[_ROUTING]), id


def _read(rt: Routines) -> dict[str, str]:
    examples = dict(rt.store.scans.sift("routines", _routings))
    routes, queues = Routes(rt.catalog), {}
    for id, entry in rt.store.timers.entries([*examples.values(), *rt.store.timers.code_ids()]).items():
        definition, kind = entry.definition, kind_of(id)
        kinds = [kind, Kind.AGENT] if definition.fans_out else [kind]
        for each in kinds if definition.policy.enabled else ():
            queues[routes.queue(each, id, definition, definition.agent or None)] = id
    queues.pop("", None)
    return queues
