"""One agent's share of the per-agent schedules, and the slots that it went without."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from itertools import islice
from typing import Any

from routines.definitions.catalog import Catalog
from routines.definitions.describe import describe
from routines.definitions.local_slots import local_slots
from routines.definitions.pausing import read_pause
from routines.definitions.skips import Stretch, read_skips
from routines.model import names
from routines.model.batches import batched
from routines.model.limits import DEGRADED_AT
from routines.model.records import JobRecord, Routine, Run, SkippedSlots, Streak, when
from routines.model.states import Kind, State
from routines.schedule.local import UNKNOWN_ZONE, LocalRecurrence, Stay
from routines.schedule.values import moment
from routines.store import Store
from routines.store.history import History

LATEST_JOBS = 500
_MOST_SLOTS, _SLOTS_AT_ONCE = 2000, 50
_OWNED = 50
_RUNS = 12


@dataclass(frozen=True)
class AgentSkip(SkippedSlots):
    """Slots that an agent went without, and their routine."""

    routine: str


def agent_schedules(store: Store, catalog: Catalog, agent: str) -> list[Routine]:
    return [schedule for schedule, _ in _schedules(store, catalog, agent)]


def agent_skips(store: Store, catalog: Catalog, agent: str) -> list[AgentSkip]:
    schedules, known_since = _schedules(store, catalog, agent), _known_since(store, agent)
    (stays,) = store.agents.stays([agent])
    skips = [
        AgentSkip(**vars(own.public()), routine=schedule.id)
        for schedule, _ in schedules
        for stretch in read_skips(store, schedule.id)
        if known_since is not None and (known := stretch.since(known_since))
        for own in _in_own_zones(known, stays)
    ]
    skips += [
        AgentSkip(**vars(stretch.public()), routine=id)
        for id in store.listing.owned_by(agent)[:_OWNED]
        for stretch in read_skips(store, id)
        if stretch.agent in (None, agent)
    ]
    children = [job for _, jobs in schedules for job in jobs]
    # A fan-out records an agent's skipped slot as a job. Those in a row, for one reason, are shown as one.
    stretches: dict[str, int] = {}
    for job in children:
        if job.state == State.SKIPPED and any(
            skip.routine == job.routine and skip.first <= job.slot <= skip.last for skip in skips
        ):
            continue  # A slot that was served during a pause is skipped again.
        place = stretches.pop(job.routine, None)
        if job.state != State.SKIPPED:
            continue
        if place is not None and skips[place].reason == job.reason:
            skips[place] = replace(skips[place], first=job.slot, count=skips[place].count + 1)
        else:
            place = len(skips)
            skips.append(AgentSkip(job.reason or job.state, job.slot, job.slot, 1, None, job.routine))
        stretches[job.routine] = place
    return sorted(skips, key=lambda skip: skip.last, reverse=True)


def _in_own_zones(stretch: Stretch, stays: Sequence[Stay]) -> Iterator[Stretch]:
    """A local schedule skips the slots of all zones together."""
    if not isinstance(grid := stretch.grid, LocalRecurrence):
        yield stretch
        return
    moves = [stay.since for stay in stays[1:]]
    for stay, since, until in zip(stays, [0, *moves], [*moves, stretch.last], strict=True):
        if stay.zone != UNKNOWN_ZONE:
            own = grid.in_zone(stay.zone or str(grid.zone))
            first, last = own.after(max(since, stretch.first - 1), 0), own.latest(min(until, stretch.last), 0)
            if first and last and first <= last:
                yield stretch._replace(first=first, last=last, slots=own.count(first, last))


def _next_local_run(store: Store, id: str, agent: str, earliest: datetime) -> datetime | None:
    entry = store.timers.entry(id)
    return when(next(local_slots(store, id, entry, moment("next", earliest), agent), None)) if entry else None


def _known_since(store: Store, agent: str) -> int | None:
    """Return the earliest sign of an agent. What a whole schedule skipped before then was not its loss."""
    (stays,) = store.agents.stays([agent])
    oldest = store.read_on(lambda history: history.read([*islice(history.walk("agent", agent), 1)]))
    return min(filter(None, [stays[0].since, *(job["slot"] for job in oldest)]), default=None)


def _children(history: History, agent: str, schedules: list[str]) -> dict[str, list[JobRecord]]:
    """Return the agent's latest jobs of each schedule, newest first, however many others it has had since."""
    ids, total = history.ids_of("agent", agent, 0, LATEST_JOBS)
    latest = history.read(ids)
    found = {}
    for id in schedules:
        jobs = {job["id"]: job for job in latest if job["routine"] == id}
        if latest and total > LATEST_JOBS and len(jobs) < _RUNS:
            for slots in batched(history.slots_of(id, latest[-1]["slot"], _MOST_SLOTS), _SLOTS_AT_ONCE):
                jobs |= {job["id"]: job for job in history.jobs_at(id, agent, slots)}
                if jobs:
                    break
        found[id] = [JobRecord.read(job) for job in jobs.values() if job["kind"] == Kind.AGENT]
    return found


def _schedules(store: Store, catalog: Catalog, agent: str) -> list[tuple[Routine, list[JobRecord]]]:
    (stored,), pause = store.agents.read([agent]), read_pause(store, agent=agent)
    ids = store.timers.code_ids(names.SYSTEM)
    routines = [routine for routine in describe(store, ids, recent=1) if routine.kwargs]
    children = store.read_on(lambda history: _children(history, agent, [routine.id for routine in routines]))
    schedules = []
    for routine in routines:
        system = catalog.registry.system_of(routine.id)
        is_supplied = bool(system and system.agents)
        runs = [Run(job.slot, job.state, job.id) for job in children[routine.id][:_RUNS]]
        # Only its runs show whether the application's own function names this agent.
        is_named = any(job.parent for job in children[routine.id]) if is_supplied else runs or stored
        if not is_named:
            continue
        share = replace(routine, agent=agent, recent=runs, last_run=runs[0].slot if runs else None)
        if share.next_run and routine.timing.get("local"):
            share = replace(share, next_run=_next_local_run(store, routine.id, agent, share.next_run))
        share = _with_own_streaks(share, *store.listing.agent_streaks([(routine.id, agent)]))
        if pause and (share.next_run or share.pause):
            share = replace(share, status="paused", pause=pause, pauses=[pause, *share.pauses], next_run=None)
        elif share.next_run and not is_supplied and not (stored and stored[0]):
            share = replace(share, status="inactive", next_run=None)
        schedules.append((share, children[routine.id]))
    return schedules


def _with_own_streaks(routine: Routine, failures: dict[str, Any] | None) -> Routine:
    """The schedule's failures are other agents'. A rejected slot is the loss of all that it has served."""
    streaks = {"failed": Streak.read(failures)} if failures else {}
    if routine.recent and "rejected" in routine.streaks:
        streaks["rejected"] = routine.streaks["rejected"]
    if routine.status not in ("active", "degraded"):
        return replace(routine, streaks=streaks)
    is_degraded = any(streak.count >= DEGRADED_AT for streak in streaks.values())
    return replace(routine, streaks=streaks, status="degraded" if is_degraded else "active")
