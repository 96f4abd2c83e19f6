"""Finding routines and agents by their words and by their status."""

import json
import re
import unicodedata
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from functools import lru_cache, partial
from itertools import islice
from typing import Any, Literal, TypeVar, get_args

from routines.api.failing import all_failing
from routines.definitions.describe import statuses
from routines.definitions.pausing import read_pause
from routines.model import names
from routines.model.batches import batched
from routines.model.checks import from_json
from routines.model.entry import entry_or_none
from routines.model.limits import DEGRADED_AT
from routines.model.masking import mask, mask_text
from routines.model.records import AgentStatus, Order, RoutineKind, RoutineStatus
from routines.model.states import PLAIN_KINDS, Kind
from routines.schedule.values import choice
from routines.store import Store
from routines.store.link import pairs
from routines.store.listing import pause_scope

KINDS: tuple[RoutineKind, ...] = get_args(RoutineKind)
STATUSES: tuple[RoutineStatus, ...] = get_args(RoutineStatus)
AGENT_STATUSES: tuple[AgentStatus | Literal["failing"], ...] = (*get_args(AgentStatus), "failing")
ORDERS: tuple[Order, ...] = get_args(Order)
Choice = TypeVar("Choice", bound=str)
MANY = 2000  # Among so many routines or agents, every match is counted.
_AHEAD = 1000  # A search that may stop early looks at so many more than it needs, before it looks at all.
_PAGE = 250
_FEW = 20_000  # Up to here, asking for the matches' timers is quicker than reading all in order.
_ESCAPES = re.compile(r"\\u[0-9a-f]{4}(?:\\u[0-9a-f]{4})*")  # A literal start makes it quick to find.
_ROWS_AT_ONCE = 10
_ESCAPED_IN_JSON = re.compile(r'["\\]')
_ACCENTS = re.compile("[\u0300-\u036f]")
_STROKED = list(zip("øłđı", "oldi", strict=True))


def read_filter(field: str, value: str | None, choices: tuple[Choice, ...]) -> Choice | None:
    """Read a filter. A menu that is left at "any" gives empty text."""
    return choice(field, value, choices) if value else None


def fold(text: str) -> str:
    """Drop what a person does not type into a search: case, accents and the width of letters and spaces."""
    if text.isascii():
        return text.lower()
    apart = _ACCENTS.sub("", unicodedata.normalize("NFKD", text))
    folded = unicodedata.normalize("NFC", apart).casefold()
    for stroked, plain in _STROKED:  # On a page of text, this is far quicker than `translate`.
        folded = folded.replace(stroked, plain)
    return folded


def find_routines(
    store: Store, *, search: str, kind: str | None, agent: str | None, status: str | None, order: str
) -> list[str]:
    """Return the ids of all the routines that match."""
    found: set[str] | None = None  # None is all of them.
    if agent:
        owned = set(store.listing.owned_by(agent))
        found = set(_having(store, owned, status)) if status else owned
    elif status:
        found = _with_status(store, status)
    elif kind in (Kind.SYSTEM, Kind.BEAT):
        found = set(store.timers.code_ids())
    elif kind == Kind.FLOW and store.timers.flow_count() <= _FEW:
        found = {names.FLOW + id for id in store.timers.flow_ids(limit=_FEW)}
    if words := words_of(search):
        matching = set(store.scans.sift("routines", partial(_matching, words)))
        found = matching if found is None else found & matching
    if order == "id":
        ids = store.scans.routine_ids() if found is None else sorted(found)
    elif found is not None and len(found) <= _FEW:
        ids = store.listing.by_next_slot(list(found))
    else:
        ids = store.listing.all_soonest()
        ids = ids if found is None else [id for id in ids if id in found]
    if kind not in (None, Kind.TASK):  # Their ids say so, and this is far quicker than asking of each.
        ids = [id for id in ids if id.startswith(str(kind))]
    elif kind:
        ids = [id for id in ids if names.kind_of(id) == kind]
    return list(dict.fromkeys(ids))  # A scan may see an id twice.


def first_routines(
    store: Store, enough: int, *, search: str, kind: str | None, status: str | None
) -> list[str] | None:
    """Return the matches among the soonest of many routines, if they are `enough`."""
    ids, total = store.listing.soonest(0, enough + _AHEAD)
    if total <= max(len(ids), MANY):
        return None
    ids = [id for id in ids if kind in (None, names.kind_of(id))]
    if words := words_of(search):
        ids = list(_matching(words, store.scans.rows("routines", ids)))
    if status:
        ids = list(islice(_having(store, ids, status), enough))
    return ids if len(ids) >= enough else None


def find_agents(
    store: Store, enough: int | None, *, search: str, prefix: str, status: str | None
) -> tuple[list[str], bool]:
    """Return the ids of the agents that match, in order, and whether it stopped as it had `enough`."""
    words = words_of(search)
    if enough and (first := _first_agents(store, enough, words, prefix, status)):
        return first, True
    paused, sift = _paused_agents(store.listing.pauses()), partial(_rows_with, words)
    if status not in ("failing", "paused"):
        rows = dict(store.scans.sift("agents", _switched_off if status == "inactive" else sift))
    elif status == "paused":
        rows = dict(sift(store.scans.rows("agents", list(paused))))
    else:  # The application may supply these.
        rows = dict.fromkeys(all_failing(store), "1{}")
        rows |= pairs(store.scans.rows("agents", list(rows) if words else []))
    matches = _agents_among(rows, words, prefix, None if status == "failing" else status, paused)
    ids = list(islice(matches, max(enough, MANY) if enough and words else None))
    return ids, next(matches, None) is not None


def _first_agents(
    store: Store, enough: int, words: Sequence[str], prefix: str, status: str | None
) -> list[str] | None:
    """Return the matches among the first of many agents, if they are `enough`."""
    if status not in (None, "active", "inactive") or store.agents.count(prefix) <= max(enough + _AHEAD, MANY):
        return None
    ids = store.agents.ids(prefix=prefix, limit=enough + _AHEAD)
    paused = _paused_agents(store.listing.pauses([pause_scope(agent=id) for id in ids] if status else []))
    rows = dict(_rows_with(words, store.scans.rows("agents", ids)))
    found = list(islice(_agents_among(rows, words, prefix, status, paused), enough))
    return found if len(found) == enough else None


def _agents_among(
    rows: Mapping[str, str], words: Sequence[str], prefix: str, status: str | None, paused: set[str]
) -> Iterator[str]:
    for id in sorted(rows):
        own = "paused" if id in paused else "active" if rows[id][0] == "1" else "inactive"
        if status in (None, own) and id.startswith(prefix) and _agent_has(id, rows[id][1:], words):
            yield id


def words_of(search: str) -> list[str]:
    return fold(search).split()


def values_in(data: Any, name: str = "") -> Iterator[tuple[str, str]]:
    """Yield each value in JSON data as text, with the name of its field."""
    if isinstance(data, dict | list):
        for key, value in data.items() if isinstance(data, dict) else ((name, item) for item in data):
            yield from values_in(value, key)
    else:
        yield name, data if isinstance(data, str) else json.dumps(data, default=str)


def _holds(texts: Iterable[str], words: Sequence[str]) -> bool:
    return all(map(fold(" ".join(texts)).__contains__, words))


def _rows_with(words: Sequence[str], page: list[str]) -> Iterator[tuple[str, str]]:
    """Yield the ids and stored texts that may match. Most are ruled out many at a time, and unparsed."""
    plain = [part for word in words for part in _ESCAPED_IN_JSON.split(word) if part]

    def may_hold(texts: list[str]) -> bool:
        return not plain or _holds([_ESCAPES.sub(lambda found: _unescaped(found[0]), " ".join(texts))], plain)

    if may_hold(page):
        for some in filter(may_hold, batched(page, 2 * _ROWS_AT_ONCE)):
            yield from zip(some[::2], some[1::2], strict=True)


def _switched_off(page: list[str]) -> Iterator[tuple[str, str]]:
    return (row for row in zip(page[::2], page[1::2], strict=True) if row[1][0] != "1")


@lru_cache(maxsize=4096)
def _unescaped(escapes: str) -> str:
    """Stored JSON writes letters outside ASCII as escapes."""
    return fold(json.loads(f'"{escapes}"'))


def _matching(words: Sequence[str], page: list[str]) -> Iterator[str]:
    for id, text in _rows_with(words, page):
        if _holds([id], words):
            yield id
        elif _holds([id, text], words) and (entry := entry_or_none(text)):
            task = entry.definition.task if names.kind_of(id) in PLAIN_KINDS else ""
            if _holds([id, task, mask_text(entry.definition.label)], words):
                yield id


def _agent_has(id: str, metadata: str, words: Sequence[str]) -> bool:
    """Only what a page would show is searched, or a search could spell out a secret."""

    def holds(data: Any) -> bool:
        return _holds([id, *(value for _, value in values_in(data))], words)

    return not words or _holds([id], words) or (holds(data := from_json(metadata)) and holds(mask(data)))


def _with_status(store: Store, status: str) -> set[str]:
    """Most routines have the usual status. Only those that an index marks out can have another."""
    usual = "paused" if read_pause(store) else "active"
    if status != usual:
        return set(_having(store, _marked(store, [status]), status))
    marked = _marked(store, STATUSES)
    return set(store.scans.routine_ids()).difference(marked).union(_having(store, marked, status))


def _marked(store: Store, wanted: Collection[str]) -> set[str]:
    listing, scans = store.listing, store.scans
    found: set[str] = set()
    if "invalid" in wanted:
        found.update(listing.problems())
    if "degraded" in wanted:
        for kind in ("rejected", "failed"):
            found.update(listing.in_streak(kind, at_least=DEGRADED_AT)[0])
    if "paused" in wanted:
        scopes = listing.pauses()
        found.update(scope[2:] for scope in scopes if scope.startswith("r:"))
        found.update(scans.owned_by_any(_paused_agents(scopes)))
    if "inactive" in wanted:
        found.update(scans.owned_by_any({id for id, _ in scans.sift("agents", _switched_off)}))
    if not {"disabled", "manual", "finished"}.isdisjoint(wanted):
        found.update(scans.parked())
    return found


def _having(store: Store, candidates: Iterable[str], status: str) -> Iterator[str]:
    for page in batched(candidates, _PAGE):
        yield from (id for id, found in statuses(store, page).items() if found == status)


def _paused_agents(scopes: Collection[str]) -> set[str]:
    return {scope[2:] for scope in scopes if scope.startswith("a:")}
