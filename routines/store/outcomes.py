"""How a fan-out's children stand, at a small part of the cost of reading all their records."""

import math
from typing import NamedTuple, TypedDict

from routines.model.missing import children_made
from routines.model.states import UNFINISHED, State
from routines.model.stored_job import StoredJob
from routines.store.history import MOST_CHILDREN, History
from routines.store.link import under
from routines.store.scripts import StorePart, script

_PAGE = 2000
_LARGE, _FEW_IN = 1000, 4  # Reading a record costs several times as much as sorting it.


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
    through: str | None  # The last agent that was looked at, unless all were.


class Outcomes(StorePart):
    def of_children(
        self, parent: str, *, agent: str | None, names_all: bool, through: str | None = None, most: int = 0
    ) -> Children:
        """Look at one agent's child, or at all. Those that succeeded are left out unless `names_all`.

        It goes `through` the agents up to that one, and stops once it has the `most` without success.
        """
        low, high = under(f"p:{parent}\t{agent}\t" if agent else f"p:{parent}\t")
        high = high if through is None else f"(p:{parent}\t{through}\n"
        unserved, size = 0, min(most or _PAGE, _PAGE)
        plain: list[tuple[str, str, State]] = []
        others: list[str] = []
        while True:
            page = self._sort(parent, low, high, size, names_all)
            for state, children in ((State.SUCCEEDED, page["succeeded"]), (State.FAILED, page["failed"])):
                plain += [(*child.split("\t"), state) for child in children]  # type: ignore[misc]
            others += page["others"]
            unserved += len(page["failed"]) + len(page["others"])
            if page["count"] < size:
                break
            if 0 < most <= unserved:
                through = page["last"].split("\t")[1]
                break
            low, size = f"({page['last']}", min(2 * size, _PAGE)
        return Children(History(self._link).ids_of("parent", parent, 0, 0)[1], plain, others, through)

    def few_without_success(self, parent: StoredJob, most: float = math.inf) -> list[StoredJob] | None:
        """Find a large fan-out's few such children by their states.

        Return None unless that gives all, or if more than the `most` have ended.
        """
        history, made = History(self._link), children_made(parent)
        unserved = made - parent["children"].get(State.SUCCEEDED, 0)
        ended_so = unserved - parent.get("open", 0) + parent.get("unmade", 0)
        if made < _LARGE or unserved * _FEW_IN > made or ended_so > min(most, MOST_CHILDREN):
            return None
        under_way: list[StoredJob] = []
        if parent.get("open"):
            if (ids := self._unfinished()) is None:
                return None
            under_way = [job for job in history.read(ids) if job.get("parent") == parent["id"]]
            (parent,) = history.read([parent["id"]]) or [parent]  # More may have ended meanwhile.
            parent["since"] = self._link.now()
        if history.ids_of("parent", parent["id"], 0, 0)[1] < made:
            return None
        others = {state: count for state, count in parent["children"].items() if state != State.SUCCEEDED}
        ended: list[StoredJob] = []
        pages = history.ended_children(parent, list(others))
        while len(ended) < sum(others.values()):
            if (page := next(pages, None)) is None:
                return None
            ended += page
        return under_way + ended

    def _unfinished(self) -> list[str] | None:
        """Return all unfinished jobs as of one moment, unless they are many. No child is among the later."""
        keys = History(self._link).indexes([state for state in UNFINISHED if state != State.WAITING])
        keys.append(f"jobs:{State.WAITING}")
        if sum(self._link.each("ZCARD", keys)) > MOST_CHILDREN:
            return None
        pages = self._link.together(*(self._link.command("ZRANGE", key, 0, MOST_CHILDREN) for key in keys))
        ids = [id for page in pages for id in page]
        return ids if len(ids) <= MOST_CHILDREN else None

    @script("sort_children")
    def _sort(self, parent: str, low: str, high: str, limit: int, names_all: bool) -> _Sorted: ...
