"""Reading routines."""

from __future__ import annotations

import builtins
from datetime import datetime
from functools import partial
from itertools import islice
from typing import Unpack

from routines.api.paging import check_page, read_batches
from routines.api.previewing import Preview, preview
from routines.api.searching import KINDS, ORDERS, STATUSES, find_routines, first_routines, read_filter
from routines.definitions.catalog import Catalog
from routines.definitions.describe import describe, no_such_routine, statuses
from routines.definitions.local_slots import local_slots
from routines.definitions.pausing import read_pause
from routines.definitions.skips import read_skips
from routines.model.checks import check_id, check_text
from routines.model.entry import entry_or_none
from routines.model.records import (
    AuditRecord,
    Order,
    Page,
    Pause,
    Routine,
    RoutineKind,
    RoutineStatus,
    SkippedSlots,
)
from routines.model.specs import Id
from routines.schedule.slots import slots_from
from routines.schedule.timing import RetriedTiming
from routines.schedule.values import flag, to_datetime, whole_number
from routines.store import Store

MOST_EXAMINED = 20_000


class Queries:
    store: Store
    catalog: Catalog

    def get(self, id: str, *, recent: int = 10) -> Routine | None:
        """Return the routine with its latest `recent` runs, or None if there is none."""
        found = describe(self.store, [check_id("id", id)], recent=whole_number("recent", recent, 1, 1000))
        return found[0] if found else None

    def require(self, id: str, *, recent: int = 10) -> Routine:
        """Like `get`, but raise NotFound with the nearest id."""
        if routine := self.get(id, recent=recent):
            return routine
        raise no_such_routine(self.store, check_id("id", id))

    def list(
        self,
        *,
        search: str = "",
        kind: RoutineKind | None = None,
        agent: Id | None = None,
        status: RoutineStatus | None = None,
        order: Order | None = None,
        limit: int | None = None,
        offset: int = 0,
        recent: int = 1,
        count_all: bool = True,
    ) -> Page[Routine]:
        """Return routines. Each word of `search` is part of the id, label or task, in any case and accents.

        `order` is "soonest", or "id", which stays the same as they run. The default is "id" with `agent` or
        `status`, and otherwise "soonest". With no `limit`, it returns every match. Without `count_all`,
        a search among thousands may stop once the page is full, and the page then `is_partial`.
        """
        most = check_page(limit, offset)
        search = check_text("search", search)
        kind = read_filter("kind", kind, KINDS)
        agent = None if agent is None else check_id("agent", agent)
        status = read_filter("status", status, STATUSES)
        order = read_filter("order", order, ORDERS) or ("id" if agent or status else "soonest")
        first = None
        if search or kind or agent or status or order == "id":
            if not (flag("count_all", count_all) or agent) and limit and order == "soonest":
                first = first_routines(self.store, offset + most + 1, search=search, kind=kind, status=status)
            ids = first or find_routines(
                self.store, search=search, kind=kind, agent=agent, status=status, order=order
            )
            ids, total = ids[offset : offset + most], len(ids)
        else:
            ids, total = self.store.listing.soonest(offset, most)
        read = partial(describe, self.store, recent=whole_number("recent", recent, 1, 100))
        return Page(read_batches(read, ids), total, offset, limit or total, bool(first))

    def next_up(self, count: int = 5) -> builtins.list[Routine]:
        """Return the routines that will run next, from among the 20,000 with the soonest timers."""
        count = whole_number("count", count, 1, 1000)
        if read_pause(self.store):
            return []
        found: builtins.list[str] = []
        offset, size = 0, 2 * count
        while len(found) < count and offset < MOST_EXAMINED:
            if not (ids := self.store.listing.soonest(offset, size)[0]):
                break
            found += [
                id for id, status in statuses(self.store, ids).items() if status in ("active", "degraded")
            ]
            offset, size = offset + size, min(size * 10, 2000)
        return describe(self.store, [*dict.fromkeys(found)][:count], recent=1)

    def preview(self, id: str, *, enabled: bool = True, **timing: Unpack[RetriedTiming]) -> Preview:
        """Return this timing in English, with the next five slots that saving it now under `id` would give.

        It stores nothing. Raises InvalidInput as saving would.
        """
        return preview(self.store, self.catalog.timing, check_id("id", id), {**timing, "enabled": enabled})

    def upcoming(self, id: str, count: int = 5, *, agent: Id | None = None) -> builtins.list[datetime]:
        """Return a routine's coming slots, paused or not. Of a custom Celery schedule only one is known.

        A local schedule has the slots of every zone, or with `agent` that agent's alone. Raises `NotFound` if
        there is no such routine.
        """
        id = check_id("id", id)
        (stored,) = self.store.timers.read([id])
        if stored.entry is None:
            raise no_such_routine(self.store, id)
        entry = entry_or_none(stored.entry)
        if entry is None or stored.slot is None:
            return []
        recurrence, policy = entry.definition[:2]
        count = whole_number("count", count, 1, 10_000)
        if recurrence.is_local:
            agent = None if agent is None else check_id("agent", agent)
            coming = local_slots(self.store, id, entry, stored.slot, agent)
            return [to_datetime(slot) for slot in islice(coming, count)]
        if policy.max_runs:
            count = min(count, max(policy.max_runs - self.store.listing.standings([(id, "")])[0].runs, 0))
        slots = (
            [stored.slot] if recurrence.custom else slots_from(recurrence, policy, entry.anchor, stored.slot)
        )
        return [to_datetime(slot) for slot in islice(slots, count)]

    def skips(self, id: str) -> builtins.list[SkippedSlots]:
        """Return the latest hundred stretches of slots that made no job, newest first."""
        return [stretch.public() for stretch in read_skips(self.store, check_id("id", id))]

    def global_pause(self) -> Pause | None:
        """Return the pause that `pause_all` made, or None."""
        return read_pause(self.store)

    def counters(self) -> dict[str, int]:
        """Return running totals, such as "job:failed", "skip:overlap" and "repair:expired lease"."""
        return self.store.upkeep.counters()

    def audit(self) -> builtins.list[AuditRecord]:
        """Return who made the latest thousand changes, newest first."""
        return [AuditRecord(to_datetime(c.pop("at")), **c) for c in self.store.history.changes()]
