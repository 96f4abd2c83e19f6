"""`rt.backlogs`: durable lists that handlers drain."""

from __future__ import annotations

import builtins
from collections.abc import Iterable, Iterator, Sequence
from hashlib import blake2b
from typing import Any

from routines.api.paging import BATCH, check_page
from routines.definitions.catalog import Catalog
from routines.definitions.registry import Backlog
from routines.errors import Conflict, InvalidInput, NotFound
from routines.model.batches import batched
from routines.model.checks import check_id, check_list, from_json, stored_json, to_json
from routines.model.records import BacklogStatus, DeadItem, JobRecord, Page, when
from routines.model.words import counted
from routines.schedule.values import LAST_MOMENT, Moment, moment, to_datetime, whole_number
from routines.store import Store

_PAGE = 2000
_PAGE_BYTES = 2 * 1024 * 1024


class Backlogs:
    """Durable lists of items, which the handlers of `rt.backlog` drain."""

    def __init__(self, store: Store, catalog: Catalog) -> None:
        self._store = store
        self._catalog = catalog

    def push(self, name: str, items: Iterable[Any], *, dedupe: bool | None = None) -> int:
        """Add JSON values, and return how many were added. `dedupe` drops those already waiting.

        Raises `NotFound` unless the backlog is declared, and `Conflict` past `routines_backlog_limit`.
        """
        name, declared = check_id("name", name), self._catalog.registry.backlogs
        if name not in declared:
            raise NotFound(f"name: no backlog is named {name!r}{self._catalog.hint(name, declared)}")
        items = check_list("items", items)
        backlog, store = declared[name], self._store.backlogs
        is_deduped = bool(backlog.dedupe) if dedupe is None else dedupe
        rows = [(_key(backlog, item) if is_deduped else "", stored_json("items", item)) for item in items]
        sizes, limit = store.sizes(name), self._store.settings.backlog_limit
        if sizes.waiting + sizes.leased + sizes.dead + len(rows) > limit:
            raise Conflict(
                f"items: the backlog {name!r} would hold more than {limit:,} (routines_backlog_limit)"
            )
        return sum(store.push(name, page, backlog.attempts) for page in _pages(rows))

    def list(self) -> builtins.list[BacklogStatus]:
        """Return every backlog that is declared or holds items, by name."""
        return [self._status(name) for name in self._names()]

    def get(self, name: str) -> BacklogStatus:
        """Return a backlog's sizes and its pass. Raises `NotFound` if there is no such backlog."""
        return self._status(self._known(name))

    def dead(self, name: str, *, limit: int | None = None, offset: int = 0) -> Page[DeadItem]:
        """Return the items that used up their attempts, oldest first. With no `limit`, it returns them all.

        Raises `NotFound` if there is no such backlog.
        """
        most = check_page(limit, offset)
        name, store = self._known(name), self._store.backlogs
        total = store.sizes(name).dead
        end = min(offset + most, total)
        items = [
            DeadItem(id, from_json(text), to_datetime(died), tries.get("count", 0), tries.get("error"))
            for start in range(offset, end, BATCH)
            for id, died, text, tries in store.dead(name, start, min(BATCH, end - start))
        ]
        return Page(items, total, offset, limit or total)

    def retry(
        self,
        name: str,
        ids: Sequence[str] | None = None,
        *,
        until: Moment | None = None,
        limit: int | None = None,
    ) -> int:
        """Give dead items fresh attempts, and return how many. They are chosen as for `discard`.

        Raises `NotFound` if there is no such backlog.
        """
        return self._settle_dead(name, self._chosen(name, ids, until, limit), discard=False)

    def discard(
        self,
        name: str,
        ids: Sequence[str] | None = None,
        *,
        until: Moment | None = None,
        limit: int | None = None,
    ) -> int:
        """Delete dead items, and return how many. Without `ids`, the oldest `limit` that had died by `until`.

        With neither, all of them. A status's `last_death` and `dead` leave out what has died since. Raises
        `NotFound` if there is no such backlog.
        """
        return self._settle_dead(name, self._chosen(name, ids, until, limit), discard=True)

    def delete(self, name: str) -> bool:
        """Delete the backlog's items, waiting and dead, and cancel its pass. Return whether it had any.

        Raises `NotFound` if there is no such backlog.
        """
        name, store = self._known(name), self._store
        existed = store.backlogs.delete(name)
        if pass_id := store.backlogs.sizes(name).pass_id:
            store.jobs.cancel([pass_id], "the backlog was deleted")
            store.backlogs.delete(name)  # The pass may have reported in between.
        self._store.history.note_change("backlog deleted", name)
        return existed

    def _chosen(
        self, name: str, ids: Sequence[str] | None, until: Moment | None, limit: int | None
    ) -> builtins.list[str]:
        if ids is not None:
            if until is not None or limit is not None:
                raise InvalidInput("ids: give them, or until and limit, but not both")
            return [check_id("ids", id) for id in check_list("ids", ids)]
        latest = LAST_MOMENT if until is None else moment("until", until)
        limit = None if limit is None else whole_number("limit", limit, 0, 10**9)
        return self._store.backlogs.dead_ids(self._known(name), latest, limit)

    def _settle_dead(self, name: str, wanted: Sequence[str], *, discard: bool) -> int:
        name, store = self._known(name), self._store.backlogs
        count = sum(store.revive(name, page, discard=discard) for page in batched(wanted, 1000))
        if count:
            self._store.history.note_change(
                "discard" if discard else "retry", f"backlog {name}", counted(count, "dead item")
            )
        return count

    def _names(self) -> builtins.list[str]:
        return sorted({*self._catalog.registry.backlogs, *self._store.backlogs.names()})

    def _known(self, name: str) -> str:
        name, known = check_id("name", name), self._names()
        if name not in known:
            raise NotFound(f"name: no backlog is named {name!r}{self._catalog.hint(name, known)}")
        return name

    def _status(self, name: str) -> BacklogStatus:
        store = self._store
        waiting, leased, dead, first_ready, moved, pass_id, last_death = store.backlogs.sizes(name)
        current = next(map(JobRecord.read, store.history.read([pass_id] if pass_id else [])), None)
        # Items that were given back sort first, at 0.
        ready_since = when(moved if first_ready == 0 else first_ready)
        return BacklogStatus(name, waiting, leased, dead, ready_since, when(moved), current, when(last_death))


def _key(backlog: Backlog, item: object) -> str:
    identity = backlog.dedupe(item) if callable(backlog.dedupe) else item
    return blake2b(to_json("items", identity, sort=True).encode(), digest_size=12).hexdigest()


def _pages(rows: Sequence[tuple[str, str]]) -> Iterator[Sequence[tuple[str, str]]]:
    """Keep each script short, whether the items are many or large."""
    start = size = 0
    for position, (_, text) in enumerate(rows, 1):
        size += len(text)
        if position - start == _PAGE or size > _PAGE_BYTES or position == len(rows):
            yield rows[start:position]
            start, size = position, 0
