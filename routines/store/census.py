"""Who holds how many job records, and whose are to go: those of the agents and routines that have most."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import TypeVar

from routines.model.states import UNFINISHED, State
from routines.model.stored_job import StoredJob
from routines.store.history import History
from routines.store.link import under

Key = TypeVar("Key")

RETRIABLE_FAN_OUTS = 10  # For each routine. With no limit, one agent that always fails would keep them all.


@dataclass(slots=True)
class Span:
    """One routine's jobs, or one parent's children, in the `history` index."""

    low: str
    high: str
    size: int
    since: int


class Census:
    """`parents` are the fan-outs that keep all their children; `spared`, those children's number by state."""

    def __init__(self, history: History) -> None:
        self._history = history
        # By tenant, and then by routine. A routine with no agent is its own tenant, and so are its children.
        self._spans: dict[str, dict[str, list[Span]]] = defaultdict(lambda: defaultdict(list))
        self.parents: list[str] = []
        self.spared: Counter[str] = Counter()

    def take(self, *, spare_fan_outs: bool) -> Iterator[None]:
        for page in self._history.sizes("routine"):
            for prefix, size, job in page:
                # Routines that ran once count as one, or enough of them would leave any other a single run.
                routine = prefix if size > 1 else ""
                tenant = f"a:{job['agent']}" if job and job["kind"] != "agent" and "agent" in job else routine
                self._spans[tenant][routine].append(Span(*under(prefix), size, job["since"] if job else 0))
            yield
        retriable: dict[str, list[tuple[Span, StoredJob]]] = defaultdict(list)
        for page in self._history.sizes("parent"):
            for prefix, size, parent in page:
                span = Span(*under(prefix), size, parent["since"] if parent else 0)
                if spare_fan_outs and parent and parent["state"] in UNFINISHED:
                    self._spare(parent)
                elif spare_fan_outs and parent and _can_be_retried(parent, size):
                    retriable[parent["routine"]].append((span, parent))
                else:
                    self._spans[f"p:{parent['routine'] if parent else ''}"][""].append(span)
            yield
        for routine, fan_outs in retriable.items():
            fan_outs.sort(key=lambda fan_out: -fan_out[0].since)
            for _, parent in fan_outs[:RETRIABLE_FAN_OUTS]:
                self._spare(parent)
            self._spans[f"p:{routine}"][""] += [span for span, _ in fan_outs[RETRIABLE_FAN_OUTS:]]

    def cuts(self, excess: int) -> Iterator[tuple[Span, int]]:
        """Yield spans with how many of their oldest records are to go, having taken that off their size."""
        sizes = {
            tenant: {routine: sum(span.size for span in spans) for routine, spans in routines.items()}
            for tenant, routines in self._spans.items()
        }
        totals = {tenant: sum(routines.values()) for tenant, routines in sizes.items()}
        for tenant, room in fair_shares(totals, max(sum(totals.values()) - excess, 0)).items():
            for routine, share in fair_shares(sizes[tenant], room).items() if room < totals[tenant] else ():
                surplus = sizes[tenant][routine] - share
                for span in sorted(self._spans[tenant][routine], key=lambda span: span.since):
                    if count := min(surplus, span.size):
                        span.size, surplus = span.size - count, surplus - count
                        yield span, count

    def _spare(self, parent: StoredJob) -> None:
        self.parents.append(parent["id"])
        self.spared.update(parent.get("children", {}))


def fair_shares(sizes: Mapping[Key, int], room: int) -> dict[Key, int]:
    """Share the room out evenly, giving none more than its size."""
    shares: dict[Key, int] = {}
    for key in sorted(sizes, key=sizes.__getitem__):
        shares[key] = min(sizes[key], room // (len(sizes) - len(shares)))
        room -= shares[key]
    return shares


def _can_be_retried(parent: StoredJob, on_record: int) -> bool:
    return parent["state"] != State.SUCCEEDED and on_record >= sum(parent.get("children", {}).values())
