"""A local schedule's coming slots, and the agents that one slot is for."""

from collections.abc import Iterator, Sequence

from routines.model.entry import Entry
from routines.model.stored_job import StoredJob
from routines.schedule.local import LocalRecurrence, earlier_zone, zone_at
from routines.schedule.recurrence import Recurrence
from routines.schedule.slots import slots_from
from routines.store import Store


def local_slots(store: Store, id: str, entry: Entry, timer: int, agent: str | None) -> Iterator[int]:
    recurrence, policy = entry.definition[:2]
    assert isinstance(recurrence, LocalRecurrence)
    if agent is None:
        return slots_from(recurrence.remaining(timer, policy.max_runs), policy, 0, timer)
    (stays,) = store.agents.stays([agent])
    zone, began = stays[-1].zone, _began(store, id, entry.generation)
    own = recurrence.remaining(timer, policy.max_runs, zone or recurrence.zone)
    return (
        slot
        for slot in slots_from(own, policy, 0, timer)
        if zone_at(stays, slot) == zone and not earlier_zone(recurrence, stays, slot, began)
    )


def _began(store: Store, id: str, generation: int) -> int:
    """Return when a routine was declared, or 0 if it may have run before, under another recurrence."""
    has_past = store.history.between(id, 0, generation, limit=1) or store.history.forgotten([id])[0]
    return 0 if has_past else generation


def due_agents(
    store: Store, fan_out: StoredJob, recurrence: Recurrence, agents: Sequence[str]
) -> dict[str, str | None]:
    """Return those of the agents whose slot a fan-out is for, each with any reason to skip it."""
    if "zones" not in fan_out:
        return dict.fromkeys(agents)
    slot, zones = fan_out["slot"], set(fan_out["zones"])
    due, began = {}, _began(store, fan_out["routine"], fan_out["gen"])
    for agent, stays in zip(agents, store.agents.stays(agents), strict=True):
        is_too_new = slot <= stays[0].since and "trigger" not in fan_out
        if (zone_at(stays, slot) or recurrence.zone) in zones and not is_too_new:
            before = len(stays) > 1 and recurrence.calendar and earlier_zone(recurrence, stays, slot, began)
            due[agent] = f"it has had this local time in {before}" if before else None
    return due
