"""`rt.sources`: how the sources stand, and requests for a sync."""

from __future__ import annotations

import builtins
import time
from collections.abc import Sequence

from routines.definitions.catalog import Catalog
from routines.definitions.source_status import source_statuses
from routines.errors import NotFound, StoreUnavailable
from routines.model.checks import check_id
from routines.model.sources import SourceStatus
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

    def _try_request(self, names: Sequence[str]) -> bool:
        began = time.monotonic()
        if began < self._quiet_until:
            return False
        try:
            self.request(names)
        except StoreUnavailable as error:
            logger.warning("A source will sync on its interval rather than now: %s", error)
            # One commit may run a thousand callbacks, and each must not wait for its own timeout.
            if (took := time.monotonic() - began) > _SLOW:
                self._quiet_until = time.monotonic() + 2 * took
            return False
        return True
