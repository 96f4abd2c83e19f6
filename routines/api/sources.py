"""`rt.sources`: how the sources stand, requests for a sync, and edits of single rows."""

from __future__ import annotations

import builtins
import time
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any

from routines.definitions.catalog import Catalog
from routines.definitions.registry import Source
from routines.definitions.source_edits import Edit
from routines.definitions.source_status import source_statuses
from routines.errors import InvalidInput, NotFound, StoreUnavailable
from routines.model.checks import check_id
from routines.model.names import DJANGO_SOURCE
from routines.model.sources import SourceStatus
from routines.model.specs import Id
from routines.signals import logger
from routines.store import Store

_SLOW = 0.5  # Seconds.


class Sources:
    """The functions that say what should exist, as `rt.source` declares them."""

    def __init__(self, store: Store, catalog: Catalog) -> None:
        self._store = store
        self._catalog = catalog
        self._quiet_until = 0.0

    def list(self) -> builtins.list[SourceStatus]:
        """Return every source, by name."""
        return source_statuses(self._store, self._catalog)

    def get(self, name: str) -> SourceStatus:
        """Return one source. Raises `NotFound`."""
        name, known = check_id("name", name), {source.name: source for source in self.list()}
        if name not in known:
            raise NotFound(f"name: no source is named {name!r}{self._catalog.hint(name, known)}")
        return known[name]

    def request(self, names: Sequence[str]) -> builtins.list[str]:
        """Like `rt.sync`, but returns the sources' names, and raises `StoreUnavailable` if Redis is down."""
        declared = self._catalog.registry.sources
        given = (check_id("name", name) for name in names)
        asked = [name if name in declared else self.get(name).name for name in given]
        if asked := asked or [source.name for source in self.list()]:
            self._store.sources.request(asked)
        return asked

    def put(self, name: str, rows: Iterable[Any]) -> bool:
        """Store some rows now, as the source's next sync would. Call it once they are committed.

        A sync that is under way does not undo it. It logs and returns False if the rows are left to a sync:
        Redis is down, the source is paused, or a source of agents has yet to make their agent.
        Raises `NotFound` for an unknown source, and `InvalidInput` for a bad row, having stored none.
        """
        edit = Edit(self._catalog, self._declared(name), rows, ())
        return self._unless_down(partial(edit.apply, self._store))

    def drop(self, name: str, ids: Iterable[Id]) -> bool:
        """Like `put`, but retires those of the ids that the source owns."""
        edit = Edit(self._catalog, self._declared(name), (), ids)
        return self._unless_down(partial(edit.apply, self._store))

    def _declared(self, name: str) -> Source:
        name, declared = check_id("name", name), self._catalog.registry.sources
        if name == DJANGO_SOURCE:
            raise InvalidInput(f"name: a beat follows the tables of {name} by itself; save the row there")
        if name not in declared:
            raise NotFound(f"name: no source is named {name!r}{self._catalog.hint(name, declared)}")
        return declared[name]

    def _try_request(self, names: Sequence[str]) -> bool:
        return self._unless_down(lambda: self.request(names) is not None)

    def _unless_down(self, write: Callable[[], bool]) -> bool:
        began = time.monotonic()
        if began < self._quiet_until:
            return False
        try:
            return write()
        except StoreUnavailable as error:
            logger.warning("A source will sync on its interval rather than now: %s", error)
            # One commit may run a thousand callbacks, and each must not wait for its own timeout.
            if (took := time.monotonic() - began) > _SLOW:
                self._quiet_until = time.monotonic() + 2 * took
            return False
