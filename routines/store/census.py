"""Who holds how many job records, and whose are to go: those of the agents and routines that have most."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import TypeVar

from routines.model.states import UNFINISHED, Kind, State
from routines.model.stored_job import StoredJob
from routines.store.enqueued import Enqueued
from routines.store.history import History
from routines.store.link import under

Key = TypeVar("Key")

_SHARED = (Kind.AGENT, Kind.CALL)  # Their routine is no one agent's.
RETRIABLE_FAN_OUTS = 10  # For each routine. With no limit, one agent that always fails would keep them all.


@dataclass(slots=True)
class Span:
    """One routine's jobs, or one parent's children, in the `history` index."""

    owners: tuple[str, ...]  # Room is shared out among the first of these, then the second, and so on.
    low: str
    high: str
    size: int
    since: int
    least: int = 0
    waiting: int = 0  # Enqueued jobs that have not ended. They are no history, and not in `size`.


class Census:
    """`parents` are the fan-outs that keep all their children; `spared`, those children's number by state."""

    def __init__(self, history: History, enqueued: Enqueued) -> None:
        self._enqueued = enqueued
        self._history = history
        self._spans: list[Span] = []
        self.parents: list[str] = []
        self.spared: Counter[str] = Counter()

    def take(self, *, spare_fan_outs: bool) -> Iterator[None]:
        """Count a page at a time.

        Routines with one record, those with more, and fan-outs' children each get a part of the room. So
        no number of the one can crowd out another, and a routine's last record goes only by its age.
        """
        for page in self._history.sizes("routine"):
            unfinished = self._enqueued.in_history([prefix[2:-1] for prefix, _, _ in page])
            for (prefix, size, job), waiting in zip(page, unfinished, strict=True):
                size = max(size - waiting, 0)
                agent = (
                    job.get("agent", "")
                    if job and job["kind"] not in _SHARED and "is_guest" not in job
                    else ""
                )
                owners = ("repeated", agent or prefix, prefix) if size > 1 else ("single", agent)
                self._spans.append(
                    Span(owners, *under(prefix), size, job["since"] if job else 0, int(size > 1), waiting)
                )
            yield
        retriable: dict[str, list[tuple[Span, StoredJob]]] = defaultdict(list)
        for page in self._history.sizes("parent"):
            for prefix, size, parent in page:
                routine, since = (parent["routine"], parent["since"]) if parent else ("", 0)
                span = Span(("children", routine), *under(prefix), size, since)
                if spare_fan_outs and parent and parent["state"] in UNFINISHED:
                    self._spare(parent)
                elif spare_fan_outs and parent and _can_be_retried(parent, size):
                    retriable[routine].append((span, parent))
                else:
                    self._spans.append(span)
            yield
        for fan_outs in retriable.values():
            fan_outs.sort(key=lambda fan_out: -fan_out[0].since)
            for _, parent in fan_outs[:RETRIABLE_FAN_OUTS]:
                self._spare(parent)
            self._spans += [span for span, _ in fan_outs[RETRIABLE_FAN_OUTS:]]
        self._spans.sort(key=lambda span: span.since)  # Among equals, the oldest gives way.

    def cuts(self, excess: int) -> Iterator[tuple[Span, int]]:
        """Yield spans with how many of their oldest records are to go, having taken that off their size."""
        return _cuts(self._spans, excess, 0)

    def _spare(self, parent: StoredJob) -> None:
        self.parents.append(parent["id"])
        self.spared.update(parent.get("children", {}))


def _cuts(spans: list[Span], excess: int, depth: int) -> Iterator[tuple[Span, int]]:
    if len(spans) > 1 and depth < len(spans[0].owners):
        groups, sizes = defaultdict(list), Counter[str]()
        for span in spans:
            groups[span.owners[depth]].append(span)
            sizes[span.owners[depth]] += span.size
        for owner, share in fair_shares(sizes, max(sizes.total() - excess, 0)).items():
            if share < sizes[owner]:
                yield from _cuts(groups[owner], sizes[owner] - share, depth + 1)
        return
    for span in spans:
        if count := min(excess, span.size - span.least):
            span.size, excess = span.size - count, excess - count
            yield span, count


def fair_shares(sizes: Mapping[Key, int], room: int) -> dict[Key, int]:
    """Share the room out evenly, giving none more than its size."""
    shares: dict[Key, int] = {}
    for key in sorted(sizes, key=sizes.__getitem__):
        shares[key] = min(sizes[key], room // (len(sizes) - len(shares)))
        room -= shares[key]
    return shares


def _can_be_retried(parent: StoredJob, on_record: int) -> bool:
    return parent["state"] != State.SUCCEEDED and on_record >= sum(parent.get("children", {}).values())
