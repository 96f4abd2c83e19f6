"""Judges slots as their deadlines come, and clears those that have been served since."""

import time
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice

from routines import ArchiveUnavailable, StoreUnavailable
from routines.definitions.catalog import Catalog
from routines.definitions.overdue import judge, loss_to_mend, restore, review
from routines.store import Store

_PAGE = 100
_REVIEW_SHARE = 0.02  # Of the time.


class DeadlineKeeper:
    """It works beside the ticks, as it may call an `agents=` function or read the archive."""

    def __init__(self, store: Store, catalog: Catalog) -> None:
        self._store = store
        self._catalog = catalog
        self._overdue: Iterator[str] = iter(())
        self._next_review = 0.0

    def keep(self) -> None:
        deadlines = self._store.deadlines
        has_work = deadlines.due(self._store.link.now(), 1) or deadlines.has_any_to_review()
        if has_work or loss_to_mend(self._store, self._catalog):
            timeout = self._store.settings.stall_after / 1000
            self._catalog.callbacks.submit("Judging deadlines", self._work, key=self, timeout=timeout)

    def judge_due(self) -> None:
        store = self._store
        if loss := loss_to_mend(store, self._catalog):
            with suppress(ArchiveUnavailable):  # Health tells of that, and the next turn tries again.
                restore(store, self._catalog, loss)
        while routines := store.deadlines.due(now := store.link.now(), _PAGE):
            for routine in routines:
                judge(store, self._catalog, routine, now)

    def review_all(self) -> None:
        for routine in self._store.deadlines.routines_to_review():
            review(self._store, self._catalog, routine)

    def _work(self) -> None:
        with suppress(StoreUnavailable):  # The tick reports that.
            self.judge_due()
            if (began := time.monotonic()) < self._next_review:
                return
            if not (page := list(islice(self._overdue, _PAGE))):
                self._overdue = self._store.deadlines.routines_to_review()
                page = list(islice(self._overdue, _PAGE))
            for routine in page:
                review(self._store, self._catalog, routine)
            self._next_review = began + (time.monotonic() - began) / _REVIEW_SHARE
