"""Finding routines and agents by their words and by their status."""

import json
import re
import unicodedata
from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import lru_cache, partial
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
from routines.model.states import PLAIN_KINDS
from routines.schedule.values import choice
from routines.store import Store

KINDS: tuple[RoutineKind, ...] = get_args(RoutineKind)
STATUSES: tuple[RoutineStatus, ...] = get_args(RoutineStatus)
AGENT_STATUSES: tuple[AgentStatus | Literal["failing"], ...] = (*get_args(AgentStatus), "failing")
ORDERS: tuple[Order, ...] = get_args(Order)
Choice = TypeVar("Choice", bound=str)
_PAGE = 1000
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
    if words := words_of(search):
        matching = set(store.scans.sift("routines", partial(_matching, words)))
        found = matching if found is None else found & matching
    if order == "id":
        ids = sorted(store.scans.routine_ids() if found is None else found)
    elif found is not None and len(found) <= _FEW:
        ids = store.listing.by_next_slot(list(found))
    else:
        # A timer that moves while the ids are being read may be seen twice.
        ids = [id for id in dict.fromkeys(store.listing.all_soonest()) if found is None or id in found]
    return [id for id in ids if names.kind_of(id) == kind] if kind else ids


def find_agents(store: Store, *, search: str, prefix: str, status: str | None) -> list[str]:
    """Return the ids of all the agents that match, in order."""
    paused, words = _paused_agents(store.listing.pauses()), words_of(search)
    if status == "failing":
        ids = list(all_failing(store))
        stored = zip(ids, store.agents.read(ids), strict=True)
        rows = [(id, agent[1] if agent else "{}") for id, agent in stored]
    else:
        rows = [
            (id, record[1:])
            for id, record in store.scans.sift("agents", partial(_rows_with, words))
            if status in (None, "paused" if id in paused else "active" if record[0] == "1" else "inactive")
        ]
    return sorted({id for id, metadata in rows if id.startswith(prefix) and _agent_has(id, metadata, words)})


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

    return _holds([id], words) or (holds(data := from_json(metadata)) and holds(mask(data)))


def _with_status(store: Store, status: str) -> set[str]:
    """Most routines have the usual status. Only those that an index marks out can have another."""
    usual = "paused" if read_pause(store) else "active"
    if status != usual:
        return set(_having(store, _marked(store, [status]), status))
    marked = _marked(store, STATUSES)
    return store.scans.routine_ids().difference(marked).union(_having(store, marked, status))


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
        agents = scans.sift("agents", partial(_rows_with, []))
        found.update(scans.owned_by_any({id for id, record in agents if record[0] != "1"}))
    if not {"disabled", "manual", "finished"}.isdisjoint(wanted):
        found.update(scans.parked())
    return found


def _having(store: Store, candidates: set[str], status: str) -> Iterator[str]:
    for page in batched(candidates, _PAGE):
        yield from (id for id, found in statuses(store, page).items() if found == status)


def _paused_agents(scopes: Collection[str]) -> set[str]:
    return {scope[2:] for scope in scopes if scope.startswith("a:")}
