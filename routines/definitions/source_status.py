"""Builds `SourceStatus` records from what the store holds."""

from typing import Any

from routines.definitions.catalog import Catalog
from routines.definitions.describe import describe
from routines.model.names import SOURCE
from routines.model.records import Routine, when
from routines.model.sources import SourceStatus
from routines.model.states import State
from routines.schedule.values import duration
from routines.store import Store
from routines.store.sources import Report, StoredSource

_MISSED_SYNCS = 3


def source_statuses(store: Store, catalog: Catalog) -> list[SourceStatus]:
    """Return the sources that this process's code or the beats' declares, by name."""
    stored = store.sources.stored()
    declared = catalog.registry.sources
    ids = [SOURCE + name for name in {*stored, *declared}]
    routines = {routine.id.removeprefix(SOURCE): routine for routine in describe(store, ids, recent=1)}
    found = {name: source for name, source in stored.items() if name in routines}
    for name, source in declared.items():
        found.setdefault(name, stored.get(name) or StoredSource(source.of, source.edit_at, 0, 0, {}))
    return [
        _status(name, found[name], _standing(store, found[name].report, routines.get(name)))
        for name in sorted(found)
    ]


def _standing(store: Store, report: Report, routine: Routine | None) -> Any:
    if routine and routine.paused:
        return "paused"
    if "error" in report:
        return "failed"
    if report.get("bad"):
        return "degraded"
    if "idle" in report:
        return "idle"
    if routine and _is_overdue(store, report, routine):
        return "overdue"
    return "synced" if "synced" in report else "pending"


def _is_overdue(store: Store, report: Report, routine: Routine) -> bool:
    if "synced" not in report and any(run.state == State.RUNNING for run in routine.recent):
        return False
    age = store.link.now() - report.get("synced", routine.generation)
    interval = duration("every", routine.timing.get("every", 60)) + report.get("took", 0)
    # The leases leave time for what heals by itself.
    return age > _MISSED_SYNCS * (interval + store.settings.lease)


def _status(name: str, source: StoredSource, standing: Any) -> SourceStatus:
    report = source.report
    return SourceStatus(
        name=name,
        of=source.of,
        status=standing,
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
        problem_agents=report.get("agents") or {},
    )
