"""Pages of the jobs that `waiting.py` counts. The work is bounded, however many wait.

A span is how some members of the index `waiting` start: those of one wait list, or of all that are alike.
"""

from collections.abc import Iterable, Iterator, Sequence
from itertools import islice

from routines.store.link import under
from routines.store.scripts import StorePart
from routines.store.waiting import WaitingStore

MOST_LISTS = 500
_MOST_SCANS = 5


class WaitLists(StorePart):
    """An `owner` is "a:" and an agent, or "r:" and a fan-out's routine. None stands for all."""

    def for_workers(self, owner: str | None) -> tuple[list[str], bool]:
        """Return the spans, and whether there may be more."""
        turns = [kind if owner is None else f"{kind}{owner}\n" for kind in self._kinds("turn")]
        if owner is not None:
            return turns + [span for span, limit in self._limited(owner) if limit is None], False
        queues = {kind.split("\t")[1] for kind in self._kinds("limits")}
        unread, is_partial = self._in_line_for([[f"readers\t{queue}" for queue in sorted(queues)]])
        return turns + unread, is_partial

    def for_limits(self, owner: str | None, limit: str | None, *, is_shared: bool) -> tuple[list[str], bool]:
        """Likewise, for one limit or any. One that all agents share has a single resource to look at."""
        if owner is None and is_shared:
            return self._in_line_for([[f"limit\t{limit}\t"]])
        if owner is None:
            pattern = "limit\t*" if limit is None else f"limit\t{limit}\t*"
            return self._in_line_for(
                self._link.scan("ZSCAN", "resources", "MATCH", pattern, count=MOST_LISTS)
            )
        found = self._limited(owner)
        return [span for span, name in found if name is not None and limit in (None, name)], False

    def sizes(self, spans: Sequence[str]) -> list[int]:
        return self._link.send(*(self._link.command("ZLEXCOUNT", "waiting", *under(span)) for span in spans))

    def ids(self, span: str, offset: int, limit: int) -> list[str]:
        members = self._link.call("ZRANGEBYLEX", "waiting", *under(span), "LIMIT", offset, limit)
        return [member[-36:] for member in members]

    def _kinds(self, gate: str) -> Iterator[str]:
        """Yield the names of a gate's wait lists without their owners. There are a few for each queue."""
        low, high = under(f"{gate}\t")
        while first := self._link.call("ZRANGEBYLEX", "waiting", low, high, "LIMIT", 0, 1):
            yield (kind := first[0].partition("\n")[0].rpartition("\t")[0] + "\t")
            low = under(kind)[1]

    def _limited(self, owner: str) -> Iterator[tuple[str, str | None]]:
        agent = owner[2:] if owner.startswith("a:") else ""
        for kind in self._kinds("limits"):
            span, names = f"{kind}{owner}\n", kind.split("\t")[2].split(",")
            yield span, WaitingStore(self._link).limit_awaited(span, agent, names)

    def _in_line_for(self, resources: Iterable[Iterable[str]]) -> tuple[list[str], bool]:
        lists: list[str] = []
        pages = iter(resources)
        for page in islice(pages, _MOST_SCANS):
            for rota in self._link.each("ZRANGE", (f"rota:{name}" for name in page), 0, MOST_LISTS):
                lists += rota
            if len(lists) >= MOST_LISTS:
                break
        is_partial = len(lists) > MOST_LISTS or next(pages, None) is not None
        return sorted({f"{name}\n" for name in lists[:MOST_LISTS]}), is_partial
