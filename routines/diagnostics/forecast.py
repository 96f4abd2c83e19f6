"""The coming day's slots, hour by hour, from a bounded sample of the timers."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from itertools import pairwise

from routines.model.entry import entry_or_none
from routines.schedule.local import LocalRecurrence
from routines.schedule.recurrence import Recurrence
from routines.schedule.values import to_datetime
from routines.store import Store

_HOUR = 3_600_000
_HOURS = 24
_SAMPLED = 400


@dataclass(frozen=True)
class Hour:
    """The number of slots that are due in one hour."""

    start: datetime
    slots: int


@dataclass(frozen=True)
class Forecast:
    """A per-agent schedule's slot counts once. Paused routines are left out."""

    hours: list[Hour]  # By the clock, so the first and the last are partial.
    routines: int  # Those with a slot in that time.
    examined: int  # If this is fewer, the hours are estimates.


def forecast(store: Store) -> Forecast:
    now = store.link.now()
    start = now - now % _HOUR
    end = now + _HOURS * _HOUR
    due = store.stats.timers_before(end)
    ranks = _weighted_ranks(due)
    weights = {id: ranks[rank] for rank, id in zip(ranks, store.stats.timers_at([*ranks]), strict=True) if id}
    found = [
        (id, entry, stored.slot)
        for id, stored in zip(weights, store.timers.read([*weights]), strict=True)
        if stored.slot is not None and (entry := entry_or_none(stored.entry))
    ]
    standings = store.listing.standings([(id, entry.definition.agent) for id, entry, _ in found])

    # Routines on one cron expression share their slots, which are then worked out once.
    grids: defaultdict[tuple[Recurrence, int, int, int, int | None], int] = defaultdict(int)
    for (id, entry, slot), standing in zip(found, standings, strict=True):
        if standing.is_agent_active and all("until_" in pause for pause in standing.pauses.values()):
            recurrence, policy = entry.definition[:2]
            last = end - 1 if policy.end is None else min(end - 1, policy.end)
            left = None if policy.max_runs is None else policy.max_runs - standing.runs
            if isinstance(recurrence, LocalRecurrence):
                recurrence, left = recurrence.remaining(slot, policy.max_runs), None
            grids[recurrence, entry.anchor, max(slot, now), last, left] += weights[id]

    totals = [0] * (_HOURS + 1)
    for grid, weight in grids.items():
        for slot, count in _by_hour(*grid):
            totals[(slot - start) // _HOUR] += count * weight
    hours = [Hour(to_datetime(start + n * _HOUR), total) for n, total in enumerate(totals)]
    return Forecast(hours, due, len(ranks))


def _weighted_ranks(count: int) -> dict[int, int]:
    """Choose places in the order of next slots, each with the number of routines that it stands for.

    The routines that run most often are among the soonest, so the sample is densest there.
    """
    size = min(count, _SAMPLED)
    edges = [n + (count - size) * n**3 // max(size, 1) ** 3 for n in range(size + 1)]
    return {(low + high) // 2: high - low for low, high in pairwise(edges)}


def _by_hour(
    recurrence: Recurrence, anchor: int, first: int, last: int, left: int | None
) -> Iterator[tuple[int, int]]:
    """Yield each hour's first slot and number of slots. Of a custom schedule only one slot is known."""
    slot = first if recurrence.custom else recurrence.after(first - 1, anchor)
    while slot is not None and slot <= last and (left is None or left > 0):
        hour_end = min(slot - slot % _HOUR + _HOUR - 1, last)
        following, count = recurrence.after(slot, anchor), 1
        if following is not None and following <= hour_end:
            following, count = recurrence.after(hour_end, anchor), recurrence.count(slot, hour_end)
        if left is not None:
            count = min(count, left)
            left -= count
        yield slot, count
        slot = following
