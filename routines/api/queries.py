"""Reading routines."""

from __future__ import annotations

import builtins
from datetime import datetime
from itertools import islice

from routines.api.paging import check_page
from routines.definitions.catalog import Catalog
from routines.definitions.describe import DEGRADED_AT, describe, no_such_routine
from routines.definitions.pausing import read_pause
from routines.definitions.planner import Planner
from routines.model import names
from routines.model.checks import check_id, check_text
from routines.model.entry import entry_or_none
from routines.model.records import AuditRecord, Page, Pause, Routine, Skip
from routines.publish.sender import Sender
from routines.schedule.slots import slots_from
from routines.schedule.values import choice, to_datetime, whole_number
from routines.store import Store

KINDS = ("flow", "system", "beat", "task")
STATUS_FILTERS = ("paused", "degraded", "invalid")


class Queries:
    store: Store
    catalog: Catalog
    planner: Planner
    sender: Sender

    def get(self, id: str, *, recent: int = 10) -> Routine | None:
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
        kind: str | None = None,
        agent: str | None = None,
        status: str | None = None,
        limit: int = 100,
        offset: int = 0,
        recent: int = 1,
    ) -> Page[Routine]:
        """Return routines, soonest first; with `agent` or `status`, by id. `search` is part of an id.

        While everything is paused, the paused routines are soonest first too.
        """
        check_page(limit, offset)
        search = check_text("search", search)
        kind = kind and choice("kind", kind, KINDS)
        agent = None if agent is None else check_id("agent", agent)
        status = None if status is None else choice("status", status, STATUS_FILTERS)
        if search or kind or agent or status:
            ids = _matching(self._candidates(agent, status), search.lower(), kind)
            # A timer that moves while the ids are being read may be seen twice.
            ids, total = [*dict.fromkeys(ids[offset : offset + limit])], len(ids)
        else:
            ids, total = self.store.listing.soonest(offset, limit)
        return Page(
            describe(self.store, ids, recent=whole_number("recent", recent, 1, 100)), total, offset, limit
        )

    def upcoming(self, id: str, count: int = 5) -> builtins.list[datetime]:
        """Return a routine's coming slots, paused or not. Of a custom Celery schedule only one is known."""
        id = check_id("id", id)
        (stored,) = self.store.timers.read([id])
        if stored.entry is None:
            raise no_such_routine(self.store, id)
        entry = entry_or_none(stored.entry)
        if entry is None or stored.slot is None:
            return []
        recurrence, policy = entry.definition[:2]
        count = whole_number("count", count, 1, 10_000)
        if policy.max_runs:
            count = min(count, max(policy.max_runs - self.store.listing.standings([(id, "")])[0].runs, 0))
        slots = (
            [stored.slot] if recurrence.custom else slots_from(recurrence, policy, entry.anchor, stored.slot)
        )
        return [to_datetime(slot) for slot in islice(slots, count)]

    def skips(self, id: str) -> builtins.list[Skip]:
        """Return the latest hundred stretches of slots that made no job, newest first."""
        return [
            Skip(s["reason"], to_datetime(s["first"]), to_datetime(s["last"]), s["slots"], s.get("detail"))
            for s in self.store.listing.skips(check_id("id", id))
        ]

    def global_pause(self) -> Pause | None:
        return read_pause(self.store)

    def counters(self) -> dict[str, int]:
        """Return running totals, such as "job:failed", "skip:overlap" and "repair:expired lease"."""
        return self.store.upkeep.counters()

    def audit(self) -> builtins.list[AuditRecord]:
        """Return who made the latest thousand changes, newest first."""
        return [AuditRecord(to_datetime(c.pop("at")), **c) for c in self.store.history.changes()]

    def _candidates(self, agent: str | None, status: str | None) -> builtins.list[str]:
        listing = self.store.listing
        if status and not (status == "paused" and self.global_pause()):
            found = self._with_status(status)
            return sorted(found.intersection(listing.owned_by(agent)) if agent else found)
        ids = listing.owned_by(agent) if agent else listing.all_soonest()
        return [id for id in ids if id != names.RETENTION] if status else ids

    def _with_status(self, status: str) -> set[str]:
        listing = self.store.listing
        if status == "invalid":
            return set(listing.problems())
        if status == "degraded":
            return {
                id
                for kind in ("rejected", "failed")
                for id in listing.in_streak(kind, at_least=DEGRADED_AT)[0]
            }
        scopes = listing.pauses()
        owned = (id for scope in scopes if scope.startswith("a:") for id in listing.owned_by(scope[2:]))
        return {*owned, *(scope[2:] for scope in scopes if scope.startswith("r:"))}


def _matching(ids: list[str], search: str, kind: str | None) -> list[str]:
    if search:
        ids = [id for id in ids if search in id.lower()]
    if kind == "task":
        return [id for id in ids if not id.startswith(names.RESERVED_PREFIXES)]
    prefix = f"{kind}-"
    return [id for id in ids if id.startswith(prefix)] if kind else ids
