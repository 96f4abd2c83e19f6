"""How a fan-out's children stand, at a small part of the cost of reading all their records."""

from typing import NamedTuple, TypedDict

from routines.model.states import State
from routines.model.stored_job import StoredJob
from routines.store.history import History
from routines.store.link import under
from routines.store.scripts import StorePart, script

_PAGE = 2000
_LARGE, _FEW_IN = 1000, 20  # Reading a record costs several times as much as sorting it.


class _Sorted(TypedDict):
    count: int
    last: str
    succeeded: list[str]
    failed: list[str]
    others: list[str]  # Their ids.


class Children(NamedTuple):
    on_record: int
    plain: list[tuple[str, str, State]]  # The agent, id and state of those whose state says it all.
    others: list[str]


class Outcomes(StorePart):
    def of_children(self, parent: str, *, agent: str | None, names_all: bool) -> Children:
        """Look at one agent's child, or at all. Those that succeeded are left out unless `names_all`."""
        low, high = under(f"p:{parent}\t{agent}\t" if agent else f"p:{parent}\t")
        count = 0
        plain: list[tuple[str, str, State]] = []
        others: list[str] = []
        while True:
            page = self._sort(parent, low, high, _PAGE, names_all)
            for state, children in ((State.SUCCEEDED, page["succeeded"]), (State.FAILED, page["failed"])):
                plain += [(*child.split("\t"), state) for child in children]  # type: ignore[misc]
            others += page["others"]
            count += page["count"]
            if page["count"] < _PAGE:
                break
            low = f"({page['last']}"
        return Children(
            History(self._link).ids_of("parent", parent, 0, 0)[1] if agent else count, plain, others
        )

    def few_without_success(self, parent: StoredJob) -> list[StoredJob] | None:
        """Find a large fan-out's few such children by when they ended. Return None unless that gives all."""
        history, counts = History(self._link), parent["children"]
        others = {state: count for state, count in counts.items() if state != State.SUCCEEDED}
        wanted, made = sum(others.values()), sum(counts.values())
        if parent.get("open") or not 0 < wanted * _FEW_IN <= made or made < _LARGE:
            return None
        found: list[StoredJob] = []
        if history.ids_of("parent", parent["id"], 0, 0)[1] == made:
            for page in history.ended_children(parent, list(others)):
                found += page
                if len(found) == wanted:
                    return found
        return None

    @script("sort_children")
    def _sort(self, parent: str, low: str, high: str, limit: int, names_all: bool) -> _Sorted: ...
