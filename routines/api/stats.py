"""`rt.stats`: what ran and how late, and what is coming. No call costs more with more routines or jobs."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime
from itertools import accumulate, pairwise
from typing import Literal

from routines.diagnostics.forecast import Forecast, forecast
from routines.model.limits import LATENESS_BOUNDS
from routines.schedule.values import choice, to_datetime
from routines.store import Store

_BOUNDS = (*map(str, LATENESS_BOUNDS), "inf")
Window = Literal["15m", "1h", "6h", "24h"]
"""How far back `rt.stats.activity` looks."""
# Each window's number of periods, and their length.
WINDOWS = {
    "15m": (15, 60_000),
    "1h": (60, 60_000),
    "6h": (72, 300_000),
    "24h": (48, 1_800_000),
}


@dataclass(frozen=True)
class Lateness:
    """How long after their slots scheduled jobs started, in seconds. Planned delays do not count."""

    starts: int
    mean: float | None
    p95: float | None  # The least bound that 95% kept within. None if no job started, or over 300 s.


@dataclass(frozen=True)
class Period:
    """What happened from `start` to `end`."""

    start: datetime
    end: datetime
    jobs: dict[str, int]  # Jobs that ended, by outcome.
    skips: dict[str, int]  # Slots that made no job, by reason.
    repairs: dict[str, int]
    lateness: Lateness


@dataclass(frozen=True)
class Activity:
    """A window of time, as a whole and in equal periods."""

    total: Period
    periods: list[Period]  # Oldest first. The last is still under way.


@dataclass(frozen=True)
class Summary:
    """The installation's sizes at one moment."""

    now: datetime
    namespace: str
    routines: int
    agents: int
    beats: int
    workers: int
    jobs: dict[str, int]  # Records, by state.


@dataclass(frozen=True)
class Worker:
    """A worker's latest report."""

    id: str
    name: str
    host: str
    pid: int
    queues: list[str]
    active: int  # Tasks that it was running, whoever sent them.
    seen_at: datetime
    is_alive: bool  # False once it has been silent for one and a half leases.


class Stats:
    """What ran and how late, and what is coming."""

    def __init__(self, store: Store) -> None:
        self._store = store

    def now(self) -> datetime:
        """Return the time by the store's clock, which is the one that timers follow."""
        return to_datetime(self._store.link.now())

    def summary(self) -> Summary:
        """Return how many routines, agents, live processes and job records there are."""
        store = self._store
        return Summary(
            now=self.now(),
            namespace=store.namespace,
            routines=store.listing.count(),
            agents=store.agents.count(),
            beats=len(store.roster.live(store.roster.beats())),
            workers=len(store.roster.live(store.roster.workers())),
            jobs=store.history.counts(),
        )

    def workers(self) -> list[Worker]:
        """Return the workers by name. One that died stays until a beat drops its report."""
        reports = self._store.roster.workers()
        alive = self._store.roster.live(reports)
        workers = (
            Worker(
                id,
                r["name"],
                r["host"],
                r["pid"],
                list(r["queues"]),
                r["active"],
                to_datetime(r["seen"]),
                id in alive,
            )
            for id, r in reports.items()
        )
        return sorted(workers, key=lambda worker: (worker.name, worker.id))

    def activity(self, window: Window = "1h") -> Activity:
        """Return the last 15m, 1h, 6h or 24h. What ran while no beat did counts towards the time before."""
        count, length = WINDOWS[choice("window", window, tuple(WINDOWS))]
        store = self._store
        now = store.link.now()
        starts = [now - now % length - back * length for back in reversed(range(count))]
        samples = store.stats.counters_from(starts)
        present = store.upkeep.counters()
        readings = [*(present if sample is None else sample for sample in samples), present]
        # Counters fall only when Redis has lost data.
        rises = [
            {name: rise for name, value in after.items() if (rise := value - before.get(name, 0)) > 0}
            for before, after in pairwise(readings)
        ]
        total = {name: sum(rise.get(name, 0) for rise in rises) for name in set().union(*rises)}
        periods = [_period(start, start + length, rise) for start, rise in zip(starts, rises, strict=True)]
        return Activity(_period(starts[0], starts[-1] + length, total), periods)

    def forecast(self) -> Forecast:
        """Return the slots due in the coming 24 hours, estimated from a sample if there are many."""
        return forecast(self._store)


def family(counters: Mapping[str, int], name: str) -> dict[str, int]:
    """Return the counters such as "skip:overlap" as {"overlap": count}."""
    prefix = f"{name}:"
    return {key.removeprefix(prefix): counters[key] for key in sorted(counters) if key.startswith(prefix)}


def starts_within(counters: Mapping[str, int]) -> dict[float, int]:
    """Return how many jobs started within each bound, in seconds. The last bound is infinite."""
    running_totals = accumulate(counters.get(f"late:{bound}", 0) for bound in _BOUNDS)
    return {float(bound) / 1000: total for bound, total in zip(_BOUNDS, running_totals, strict=True)}


def _period(start: int, end: int, counters: Mapping[str, int]) -> Period:
    *bounded, (_, starts) = starts_within(counters).items()
    lateness = Lateness(0, None, None)
    if starts:
        p95 = next((bound for bound, within in bounded if within >= 0.95 * starts), None)
        lateness = Lateness(starts, counters.get("late_total", 0) / starts / 1000, p95)
    jobs, skips, repairs = (family(counters, name) for name in ("job", "skip", "repair"))
    return Period(to_datetime(start), to_datetime(end), jobs, skips, repairs, lateness)
