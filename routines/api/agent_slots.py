"""One agent's share of the per-agent schedules, and the slots that it went without."""

from dataclasses import dataclass, replace
from datetime import datetime
from typing import Any

from routines.definitions.catalog import Catalog
from routines.definitions.describe import describe
from routines.definitions.local_slots import local_slots
from routines.definitions.pausing import read_pause
from routines.definitions.skips import read_skips
from routines.model import names
from routines.model.limits import DEGRADED_AT
from routines.model.records import JobRecord, Routine, Run, SkippedSlots, Streak, when
from routines.model.states import Kind, State
from routines.schedule.values import moment
from routines.store import Store

_JOBS = 500
_OWNED = 50
_RUNS = 12


@dataclass(frozen=True)
class AgentSkip(SkippedSlots):
    """Slots that an agent went without, and their routine."""

    routine: str


def agent_schedules(store: Store, catalog: Catalog, agent: str) -> list[Routine]:
    return _schedules(store, catalog, agent, _children(store, agent))


def agent_skips(store: Store, catalog: Catalog, agent: str) -> list[AgentSkip]:
    children = _children(store, agent)
    shared = [routine.id for routine in _schedules(store, catalog, agent, children)]
    skips = [
        AgentSkip(**vars(stretch.public()), routine=id)
        for id in (*shared, *store.listing.owned_by(agent)[:_OWNED])
        for stretch in read_skips(store, id)
    ]
    # A fan-out records an agent's skipped slot as a job. Those in a row, for one reason, are shown as one.
    stretches: dict[str, int] = {}
    for job in children:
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


def _next_local_run(store: Store, id: str, agent: str, earliest: datetime) -> datetime | None:
    entry = store.timers.entry(id)
    return when(next(local_slots(store, id, entry, moment("next", earliest), agent), None)) if entry else None


def _children(store: Store, agent: str) -> list[JobRecord]:
    ids, _ = store.history.ids_of("agent", agent, 0, _JOBS)
    return [job for job in map(JobRecord.read, store.history.read(ids)) if job.kind == Kind.AGENT]


def _schedules(store: Store, catalog: Catalog, agent: str, children: list[JobRecord]) -> list[Routine]:
    (stored,), pause = store.agents.read([agent]), read_pause(store, agent=agent)
    ids = [id for id in store.scans.declared_in_code() if id.startswith(names.SYSTEM)]
    schedules = []
    for routine in describe(store, ids, recent=1):
        system = catalog.registry.system_of(routine.id)
        is_supplied = bool(system and system.agents)
        runs = [Run(job.slot, job.state, job.id) for job in children if job.routine == routine.id][:_RUNS]
        # Only its runs show whether the application's own function names this agent.
        if not routine.kwargs or (not runs and (is_supplied or not stored)):
            continue
        share = replace(routine, agent=agent, recent=runs, last_run=runs[0].slot if runs else None)
        if share.next_run and routine.timing.get("local"):
            share = replace(share, next_run=_next_local_run(store, routine.id, agent, share.next_run))
        share = _with_own_streak(share, *store.listing.agent_streaks([(routine.id, agent)]))
        if pause and (share.next_run or share.pause):
            share = replace(share, status="paused", pause=pause, pauses=[pause, *share.pauses], next_run=None)
        elif share.next_run and not is_supplied and not (stored and stored[0]):
            share = replace(share, status="inactive", next_run=None)
        schedules.append(share)
    return schedules


def _with_own_streak(routine: Routine, failures: dict[str, Any] | None) -> Routine:
    if not failures:
        return routine
    is_degraded = routine.status == "active" and failures["count"] >= DEGRADED_AT
    streaks = routine.streaks | {"failed": Streak.read(failures)}
    return replace(routine, streaks=streaks, status="degraded" if is_degraded else routine.status)
