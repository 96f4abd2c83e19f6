"""Running the past slots of a routine that have not run."""

from itertools import islice, takewhile

from routines.api.launching import launch, new_job
from routines.definitions.catalog import Catalog
from routines.errors import InvalidInput
from routines.model import names
from routines.model.entry import Entry
from routines.model.records import Backfill
from routines.model.states import Kind, State, Trigger
from routines.model.stored_job import StoredJob
from routines.publish.sender import Sender
from routines.schedule.local import LocalRecurrence
from routines.schedule.slots import slots_from
from routines.schedule.values import Moment, moment, to_datetime
from routines.store import Store

LARGEST_BACKFILL = 10_000
_NEVER_RAN = (State.REFUSED, State.REJECTED, State.SKIPPED, State.EXPIRED)


def backfill(
    store: Store,
    catalog: Catalog,
    sender: Sender,
    id: str,
    entry: Entry,
    start: Moment,
    end: Moment | None,
    *,
    dry_run: bool,
    force: bool,
) -> Backfill:
    slots = _past_slots(store, id, entry, start, end)
    earlier = store.history.between(id, slots[0], slots[-1]) if slots else []
    ran = {job["slot"] for job in earlier if job["state"] not in _NEVER_RAN}.intersection(slots)
    zones = _zones_left(entry, slots, earlier)
    ran -= {slot for slot, left in zones.items() if left}
    (gist,) = store.history.forgotten([id])
    unknown = {slot for slot in slots if gist and slot <= gist[0] and not force} - ran
    to_run = [slot for slot in slots if slot not in ran and slot not in unknown]

    jobs = []
    if to_run and not dry_run:
        used = {job["id"] for job in earlier}
        for slot in to_run:
            # The id that a beat would give, so that a slot runs once whoever gets to it first.
            own = names.slot_job_id(store.namespace, id, entry.generation, slot)
            jobs.append(new_job(id, entry, Trigger.BACKFILL, slot=slot, zones=zones.get(slot)))
            if own not in used:
                jobs[-1]["id"] = own
        launch(store, catalog, sender, entry, jobs, serial=True)
        store.history.note_change("backfill", id, f"{len(jobs)} slots")
    return Backfill(
        slots=list(map(to_datetime, to_run)),
        already_ran=list(map(to_datetime, sorted(ran))),
        forgotten=list(map(to_datetime, sorted(unknown))),
        jobs=[job["id"] for job in jobs],
    )


def _zones_left(entry: Entry, slots: list[int], earlier: list[StoredJob]) -> dict[int, list[str]]:
    """Return, for each slot of a local schedule, its zones that no job has run."""
    recurrence = entry.definition.recurrence
    if not isinstance(recurrence, LocalRecurrence):
        return {}
    left = {slot: recurrence.zones_at(slot) for slot in slots}
    for job in earlier:
        if job["state"] not in _NEVER_RAN and job["kind"] == Kind.SYSTEM and job["slot"] in left:
            zones = left[job["slot"]]
            left[job["slot"]] = [zone for zone in zones if zone not in job.get("zones", zones)]
    return left


def _past_slots(store: Store, id: str, entry: Entry, start: Moment, end: Moment | None) -> list[int]:
    recurrence, policy = entry.definition[:2]
    if recurrence.custom or recurrence.text == "{}":
        raise InvalidInput(f"id: {id!r} has no slots that can be worked out")
    zone = recurrence.zone
    now = store.link.now()
    first, last = moment("start", start, zone), now if end is None else moment("end", end, zone)
    if last < first:
        raise InvalidInput("start: lies in the future" if end is None else "end: lies before start")
    coming = slots_from(recurrence, policy, entry.anchor, first)
    slots = list(islice(takewhile(lambda slot: slot <= min(last, now), coming), LARGEST_BACKFILL + 1))
    if len(slots) > LARGEST_BACKFILL:
        raise InvalidInput(f"start: the range holds more than {LARGEST_BACKFILL:,} slots; split it")
    return slots
