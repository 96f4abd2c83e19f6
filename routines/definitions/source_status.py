"""Builds `SourceStatus` records from what the store holds."""

from typing import Any

from routines.definitions.catalog import Catalog
from routines.model.names import SOURCE
from routines.model.records import when
from routines.model.sources import SourceStatus
from routines.store import Store
from routines.store.sources import Report, StoredSource


def source_statuses(store: Store, catalog: Catalog) -> list[SourceStatus]:
    """Return the sources that this process's code or the beats' declares, by name."""
    stored = store.sources.stored()
    routines = store.timers.read([SOURCE + name for name in stored])
    found = {name: stored[name] for name, routine in zip(stored, routines, strict=True) if routine.entry}
    for name, source in catalog.registry.sources.items():
        found.setdefault(name, stored.get(name) or StoredSource(source.of, source.edit_at, 0, 0, {}))
    return [_status(name, found[name]) for name in sorted(found)]


def _standing(report: Report) -> Any:
    if "error" in report:
        return "failed"
    if report.get("bad"):
        return "degraded"
    return "idle" if "idle" in report else "synced" if "synced" in report else "pending"


def _status(name: str, source: StoredSource) -> SourceStatus:
    report = source.report
    return SourceStatus(
        name=name,
        of=source.of,
        status=_standing(report),
        routine=SOURCE + name,
        edit_at=source.edit_at,
        owned=source.owned,
        synced_at=when(report.get("synced")),
        seconds=report["took"] / 1000 if "took" in report else None,
        changes=report.get("changes", {}),
        error=report.get("error"),
        bad_rows=report.get("bad", 0),
        problems=report.get("problems", {}),
        denied=report.get("denied", []),
        idle=report.get("idle"),
    )
