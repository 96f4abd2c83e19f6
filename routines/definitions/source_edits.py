"""Single rows of a source, which the application writes between its syncs."""

from collections.abc import Iterable
from typing import Any

from routines.definitions.catalog import Catalog
from routines.definitions.planner import Declaration
from routines.definitions.registry import Source
from routines.definitions.saving import check_agents
from routines.definitions.source_rows import BadRow, Row, Unread, read_rows
from routines.definitions.sync import Sync, is_frozen, yielded_by
from routines.errors import InvalidInput, NotAllowed
from routines.model.checks import check_id, check_list, error_text
from routines.model.names import DJANGO_SOURCE, FLOW
from routines.signals import logger
from routines.store import Store


class Edit:
    """Making one checks what needs no store, and raises `InvalidInput` for the first bad row."""

    def __init__(self, catalog: Catalog, source: Source, specs: Iterable[Any], gone: Iterable[Any]) -> None:
        self._catalog = catalog
        self._source = source
        prefix = FLOW if source.of == "flows" else ""
        self._gone = [prefix + check_id("id", id, prefix) for id in check_list("ids", gone)]
        self._rows = list(read_rows(source.of, lambda: check_list("rows", specs), catalog))
        self._checked: dict[str, Row] = {}
        for position, row in enumerate(self._rows, 1):
            read = row.read() if isinstance(row, Unread) else row
            if isinstance(read, BadRow):
                raise _refusal(read._replace(id=read.id or f"row number {position}"))
            if self._checked.setdefault(read[0], read) is not read:
                raise InvalidInput(f"id: {read[0]!r} is given twice")

    def apply(self, store: Store) -> bool:
        """Return False if the edit is left to a sync. Raises `InvalidInput` before it stores anything."""
        name, of = self._source.name, self._source.of
        owners = store.sources.owners("agents" if of == "agents" else "routines", list(self._checked))
        for id, owner in owners.items():
            if owner.source != name:
                raise _refusal(yielded_by(owner.source, id))
        if is_frozen(store, name):
            return _leave_to_sync(store, name, "it is paused")
        try:
            check_agents(store, [row for row in self._checked.values() if isinstance(row, Declaration)])
        except InvalidInput as error:
            # Only reading all of a source of agents could tell whether the row is bad.
            if not any(source.of == "agents" for source in self._catalog.registry.sources.values()):
                raise
            return _leave_to_sync(store, name, str(error))
        Sync(store, self._catalog, self._source).edit(self._rows, self._gone)
        return True


def put_ahead_of_sync(store: Store, catalog: Catalog, id: str) -> None:
    """Store a routine that is wanted before its source's first sync, as after a deploy or a loss of data."""
    for name, source in catalog.registry.sources.items():
        is_its_kind = source.of == ("flows" if id.startswith(FLOW) else "routines") and name != DJANGO_SOURCE
        if not is_its_kind or "synced" in store.sources.report(name) or is_frozen(store, name):
            continue
        try:
            row = next((row for row in source.rows(catalog) if row[0] == id), None)
        except Exception as error:  # Its own sync reports that.
            logger.warning("The source %r failed: %s", name, error_text(error))
            continue
        if row:
            Sync(store, catalog, source).edit([row], ())
            return


def _leave_to_sync(store: Store, name: str, reason: str) -> bool:
    logger.warning("An edit of the source %r is left to its next sync: %s", name, reason)
    store.sources.request([name])
    return False


def _refusal(row: BadRow) -> InvalidInput:
    return (NotAllowed if row.denied else InvalidInput)(f"{row.problem} (in {row.id!r})")
