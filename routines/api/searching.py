"""Finding routines and agents by their words and by their status."""

import re
import unicodedata
from collections.abc import Collection, Iterator
from typing import Any, TypeVar, get_args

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
AGENT_STATUSES: tuple[AgentStatus, ...] = get_args(AgentStatus)
ORDERS: tuple[Order, ...] = get_args(Order)
Choice = TypeVar("Choice", bound=str)
_PAGE = 1000
_ACCENTS = re.compile("[\u0300-\u036f]")
_STROKED = str.maketrans("øłđı", "oldi")


def read_filter(field: str, value: str | None, choices: tuple[Choice, ...]) -> Choice | None:
    """Read a filter. A menu that is left at "any" gives empty text."""
    return choice(field, value, choices) if value else None


def fold(text: str) -> str:
    """Drop what a person does not type into a search: case, accents and the width of letters and spaces."""
    if text.isascii():
        return text.lower()
    apart = _ACCENTS.sub("", unicodedata.normalize("NFKD", text))
    return unicodedata.normalize("NFC", apart).casefold().translate(_STROKED)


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
    if search:
        matching = set(_matching(store, fold(search)))
        found = matching if found is None else found & matching
    if order == "id":
        ids = sorted(store.scans.routine_ids() if found is None else found)
    else:
        # A timer that moves while the ids are being read may be seen twice.
        ids = [id for id in dict.fromkeys(store.listing.all_soonest()) if found is None or id in found]
    return [id for id in ids if names.kind_of(id) == kind] if kind else ids


def find_agents(store: Store, *, search: str, prefix: str, status: str | None) -> list[str]:
    """Return the ids of all the agents that match, in order."""
    paused, search = _paused_agents(store.listing.pauses()), fold(search)
    return sorted(
        {
            id
            for id, is_active, metadata in store.scans.agents()
            if id.startswith(prefix)
            and status in (None, "paused" if id in paused else "active" if is_active else "inactive")
            and (search in fold(id) or _metadata_holds(metadata, search))
        }
    )


def _matching(store: Store, search: str) -> Iterator[str]:
    for id, text in store.scans.entries():
        if search in fold(id):
            yield id
        # Most entries are ruled out before they are parsed.
        elif search in fold(text) and (entry := entry_or_none(text)):
            task = entry.definition.task if names.kind_of(id) in PLAIN_KINDS else ""
            if search in fold(task) or search in fold(mask_text(entry.definition.label)):
                yield id


def _metadata_holds(text: str, search: str) -> bool:
    """Only what a page would show is searched, or a search could spell out a secret."""

    def holds(value: Any) -> bool:
        if isinstance(value, dict | list):
            return any(map(holds, value.values() if isinstance(value, dict) else value))
        return search in fold(str(value))

    return holds(metadata := from_json(text)) and holds(mask(metadata))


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
        found.update(scans.owned_by_any({id for id, is_active, _ in scans.agents() if not is_active}))
    if not {"disabled", "manual", "finished"}.isdisjoint(wanted):
        found.update(scans.parked())
    return found


def _having(store: Store, candidates: set[str], status: str) -> Iterator[str]:
    for page in batched(candidates, _PAGE):
        yield from (id for id, found in statuses(store, page).items() if found == status)


def _paused_agents(scopes: Collection[str]) -> set[str]:
    return {scope[2:] for scope in scopes if scope.startswith("a:")}
