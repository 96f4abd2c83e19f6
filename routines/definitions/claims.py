"""What becomes of a timer that is due: the slots that run, those that were missed, and the next."""

from routines.model import names
from routines.model.entry import Entry
from routines.model.routes import Route
from routines.schedule.local import LocalRecurrence
from routines.schedule.offset import stable_offset
from routines.schedule.slots import Due
from routines.store.timers import Claim, score_of


def plan_claim(
    namespace: str,
    id: str,
    score: str,
    entry: Entry,
    due: Due,
    route: Route,
) -> Claim:
    """`due` is what `catch_up` returns."""
    slots, missed, following = due
    generation, _, definition = entry
    policy, kind = definition.policy, names.kind_of(id)
    claim: Claim = {
        "id": id,
        "kind": kind,
        "gen": generation,
        "slot": score,
        "next": score_of(following),
        "runs": [],
        "overlap": policy.overlap,
    }
    for slot in slots:
        claim["runs"] += slot, names.slot_job_id(namespace, id, generation, slot)
    if missed:
        claim["missed"] = tuple(missed)
    if policy.deadline and (owed := [*slots, *(missed[:2] if missed else ())]):
        claim["deadline"] = min(owed), max(owed), policy.deadline
    is_behind = len(slots) > 1
    if isinstance(slots, dict) and isinstance(definition.recurrence, LocalRecurrence):
        claim["zones"], claim["zones_read"] = list(slots.values()), definition.recurrence.zones_text
        zones = [zone for zones in slots.values() for zone in zones]
        is_behind = len(zones) > len(set(zones))
    if is_behind:
        claim["is_catching_up"] = True  # Slots that are caught up on take turns, rather than skip each other.
    if route:
        claim["queue"] = route["queue"]
    if "rank" in route:
        claim["rank"] = route["rank"]
    if definition.recurrence.at is not None:
        claim["is_once"] = True
    if definition.agent:
        claim["agent"] = definition.agent
    if policy.jitter:
        claim["jitter"] = stable_offset(f"jitter\t{id}", policy.jitter)
    if policy.max_runs:
        claim["max_runs"] = policy.max_runs
    return claim
