"""What a schedule would mean, before it is saved."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime
from itertools import islice
from typing import Any

from routines.model.checks import check_fields
from routines.model.entry import entry_or_none
from routines.schedule.slots import first_timer, slots_from
from routines.schedule.timing import FIELDS, TimingReader
from routines.schedule.values import to_datetime
from routines.store import Store

_SLOTS = 5


@dataclass(frozen=True)
class Preview:
    """A schedule in English, with its next five slots."""

    schedule: str
    slots: list[datetime]


def preview(store: Store, reader: TimingReader, id: str, timing: Mapping[str, Any]) -> Preview:
    recurrence, policy = reader.read(id, check_fields(timing, FIELDS, "schedule"))
    now, (stored,) = store.link.now(), store.timers.read([id])
    entry, runs = entry_or_none(stored.entry), 0
    if entry and entry.definition.recurrence.text == recurrence.text:  # Its timer would stay.
        anchor, first = entry.anchor, stored.slot or recurrence.after(now, entry.anchor)
        runs = store.listing.standings([(id, "")])[0].runs
    else:
        anchor, first = first_timer(id, recurrence, now, stagger=True)
    count = _SLOTS if policy.max_runs is None else min(_SLOTS, max(policy.max_runs - runs, 0))
    slots = () if first is None or not policy.enabled else slots_from(recurrence, policy, anchor, first)
    return Preview(recurrence.describe(), [to_datetime(slot) for slot in islice(slots, count)])
