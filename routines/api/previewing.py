"""What a schedule would mean, before it is saved."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime
from itertools import islice
from typing import Any

from routines.errors import InvalidInput
from routines.model.checks import check_fields
from routines.model.entry import entry_or_none
from routines.model.names import FLOW
from routines.schedule.slots import catch_up, first_timer, slots_from
from routines.schedule.timing import FIELDS, NEEDS_RECURRENCE, TimingReader
from routines.schedule.values import to_datetime
from routines.schedule.zones import zone_name
from routines.store import Store

_SLOTS = 5


@dataclass(frozen=True)
class Preview:
    """A schedule in English, with its next five slots."""

    schedule: str
    slots: list[datetime]
    zone: str | None = None  # The one that it is read in, if any.
    runs_at_once: bool = False  # Its first slot has passed, and is still owed.


def preview(store: Store, reader: TimingReader, id: str, timing: Mapping[str, Any]) -> Preview:
    recurrence, policy = reader.read(id, check_fields(timing, FIELDS, "schedule"))
    if recurrence.text == "{}" and not id.startswith(FLOW):  # Only a flow may be run by hand alone.
        raise InvalidInput(NEEDS_RECURRENCE)
    now, (stored,) = store.link.now(), store.timers.read([id])
    entry, runs = entry_or_none(stored.entry), 0
    if entry and entry.definition.recurrence.text == recurrence.text:  # Its timer would stay.
        anchor, first = entry.anchor, stored.slot or recurrence.after(now, entry.anchor)
        runs = store.listing.standings([(id, "")])[0].runs
    else:
        anchor, first = first_timer(id, recurrence, now, stagger=True)
    count = _SLOTS if policy.max_runs is None else min(_SLOTS, max(policy.max_runs - runs, 0))
    slots = () if first is None or not policy.enabled else slots_from(recurrence, policy, anchor, first)
    coming = list(islice(slots, count))
    is_due = bool(coming) and coming[0] <= now
    runs_at_once = is_due and bool(catch_up(recurrence, policy, anchor, coming[0], now)[0])
    if is_due and not runs_at_once:  # Its policy passes over what it has missed.
        coming = [slot for slot in coming if slot > now]
    zone = recurrence.zone or (zone_name(timing["tz"]) if timing.get("tz") else None)
    return Preview(recurrence.describe(), list(map(to_datetime, coming)), zone, runs_at_once)
