"""Runs every check, and sums them up."""

import socket
from collections.abc import Callable, Mapping

from routines.definitions.catalog import Catalog
from routines.diagnostics import (
    archive_checks,
    deadline_checks,
    process_checks,
    run_checks,
    source_checks,
    store_checks,
    turn_checks,
    work_checks,
)
from routines.diagnostics.survey import Finding, Survey
from routines.errors import InvalidInput, RoutinesError
from routines.model.records import Check, Health
from routines.store import Store
from routines.store.link import StoreFull, StoreNotUpgraded

STORE = "store"
_ADVICE: dict[type[Exception], str] = {
    StoreFull: "Raise its `maxmemory`, or delete a backlog that has grown: `routines backlogs delete`.",
    StoreNotUpgraded: "Stop the earlier release's beats and workers, and the store upgrades itself.",
}
_Checker = Callable[[Survey], Finding]
_CHECKS: dict[str, _Checker] = {
    "beats": process_checks.beats,
    "callbacks": process_checks.callbacks,
    "conflicts": process_checks.conflicts,
    "workers": process_checks.workers,
    "broker": process_checks.broker,
    "timers": work_checks.timers,
    "coverage": store_checks.coverage,
    "sources": source_checks.sources,
    "data": store_checks.data,
    "archive": archive_checks.archive,
    "queues": work_checks.queues,
    "turns": turn_checks.turns,
    "fan_outs": turn_checks.fan_outs,
    "backlogs": work_checks.backlogs,
    "tasks": process_checks.tasks,
    "rejections": work_checks.rejections,
    "failures": work_checks.failures,
    "agents": run_checks.agents,
    "deadlines": deadline_checks.deadlines,
    "jobs": run_checks.jobs,
    "pauses": work_checks.pauses,
    "clock": process_checks.clock,
    "persistence": store_checks.persistence,
    "eviction": store_checks.eviction,
}


def check_health(store: Store, catalog: Catalog) -> Health:
    return _run(store, catalog, _CHECKS)


def check_beat(store: Store, catalog: Catalog, host: str | None) -> Health:
    return _run(
        store, catalog, {"beat": lambda survey: process_checks.beat_on(survey, host or socket.gethostname())}
    )


def _run(store: Store, catalog: Catalog, checkers: Mapping[str, _Checker]) -> Health:
    try:
        survey = Survey(store, catalog)
        address = store.link.address
        checks = [
            Check(STORE, "ok", f"Redis at {address.name} answers (namespace {address.namespace}).", None)
        ]
        checks += [_check(name, checker, survey) for name, checker in checkers.items()]
    except InvalidInput:
        raise
    except RoutinesError as error:
        advice = _ADVICE.get(type(error), "Start Redis, or correct its URL and credentials.")
        checks = [Check(STORE, "failure", str(error), advice)]
    return Health(all(check.level != "failure" for check in checks), checks)


def _check(name: str, checker: _Checker, survey: Survey) -> Check:
    try:
        return Check(name, *checker(survey))
    except ConnectionError:
        raise
    except (RoutinesError, KeyError, TypeError, ValueError) as error:
        # A key that was edited by hand must not hide what the other checks find.
        message = f"What the store holds for this check cannot be read: {error}"
        return Check(name, "failure", message, "Restore Redis from a backup, or delete the damaged key.")
