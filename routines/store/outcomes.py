"""How a fan-out's children stand, at a small part of the cost of reading all their records."""

from typing import NamedTuple, TypedDict

from routines.model.states import State
from routines.store.history import History
from routines.store.link import under
from routines.store.scripts import StorePart, script

_PAGE = 2000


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

    @script("sort_children")
    def _sort(self, parent: str, low: str, high: str, limit: int, names_all: bool) -> _Sorted: ...
