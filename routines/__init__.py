"""A Celery beat scheduler that keeps its timers, records every run and restarts what has stalled."""

from importlib import import_module
from typing import TYPE_CHECKING

from routines.errors import (
    Conflict,
    InvalidInput,
    NotAllowed,
    NotFound,
    PermanentError,
    RetryAfter,
    RoutinesError,
    StoreUnavailable,
    WaitTimeout,
)

if TYPE_CHECKING:
    from routines import signals
    from routines.api import Routines
    from routines.api.agent_slots import AgentSkip
    from routines.api.previewing import Preview
    from routines.api.shared import shared
    from routines.api.stats import Activity, Lateness, Period, Summary, Window, Worker
    from routines.definitions.planner import Outcome
    from routines.definitions.reconcile import Coverage, Finding
    from routines.diagnostics.demand import LimitUse, QueueDemand
    from routines.diagnostics.forecast import Forecast, Hour
    from routines.importers.found import Migration, Move
    from routines.model.actor import acting_as
    from routines.model.details import AttemptRecord, JobDetails, LogLine
    from routines.model.outcomes import Skip, Snooze
    from routines.model.records import (
        Agent,
        AgentStatus,
        AuditRecord,
        Backfill,
        BacklogStatus,
        Change,
        Check,
        DeadItem,
        Explanation,
        Flow,
        Health,
        JobRecord,
        Level,
        Order,
        Page,
        Pause,
        Progress,
        Retries,
        RetryPlan,
        Routine,
        RoutineKind,
        RoutineStatus,
        Run,
        SkippedSlots,
        StepOutcome,
        Streak,
    )
    from routines.model.sources import SourceStatus
    from routines.model.specs import AgentSpec, FlowSpec, Id, RoutineSpec
    from routines.model.states import Kind, State, StateName, Trigger
    from routines.schedule.policy import MissedPolicy, OverlapPolicy
    from routines.schedule.timing import RetriedTiming, Timing
    from routines.schedule.values import Duration, Moment
    from routines.store.address import verify_certificates
    from routines.worker.job import Job, current_job
else:
    # The pytest plugin imports this package in every test run, so Celery and Redis load on first use.
    _HOMES = (
        "model.records",
        "model.details",
        "model.sources",
        "model.states",
        "model.outcomes",
        "model.specs",
        "model.actor",
        "schedule.values",
        "schedule.policy",
        "schedule.timing",
        "store.address",
        "worker.job",
        "api",
        "api.agent_slots",
        "api.previewing",
        "api.shared",
        "api.stats",
        "definitions.planner",
        "definitions.reconcile",
        "diagnostics.demand",
        "diagnostics.forecast",
        "importers.found",
    )

    def __getattr__(name):
        if name == "signals":
            return import_module("routines.signals")
        for home in _HOMES if name in __all__ else ():
            if hasattr(module := import_module(f"routines.{home}"), name):
                return globals().setdefault(name, getattr(module, name))
        raise AttributeError(f"module 'routines' has no attribute {name!r}")


__all__ = [
    "Activity",
    "Agent",
    "AgentSkip",
    "AgentSpec",
    "AgentStatus",
    "AttemptRecord",
    "AuditRecord",
    "Backfill",
    "BacklogStatus",
    "Change",
    "Check",
    "Conflict",
    "Coverage",
    "DeadItem",
    "Duration",
    "Explanation",
    "Finding",
    "Flow",
    "FlowSpec",
    "Forecast",
    "Health",
    "Hour",
    "Id",
    "InvalidInput",
    "Job",
    "JobDetails",
    "JobRecord",
    "Kind",
    "Lateness",
    "Level",
    "LimitUse",
    "LogLine",
    "Migration",
    "MissedPolicy",
    "Moment",
    "Move",
    "NotAllowed",
    "NotFound",
    "Order",
    "Outcome",
    "OverlapPolicy",
    "Page",
    "Pause",
    "Period",
    "PermanentError",
    "Preview",
    "Progress",
    "QueueDemand",
    "RetriedTiming",
    "Retries",
    "RetryAfter",
    "RetryPlan",
    "Routine",
    "RoutineKind",
    "RoutineSpec",
    "RoutineStatus",
    "Routines",
    "RoutinesError",
    "Run",
    "Skip",
    "SkippedSlots",
    "Snooze",
    "SourceStatus",
    "State",
    "StateName",
    "StepOutcome",
    "StoreUnavailable",
    "Streak",
    "Summary",
    "Timing",
    "Trigger",
    "WaitTimeout",
    "Window",
    "Worker",
    "acting_as",
    "current_job",
    "shared",
    "signals",
    "verify_certificates",
]
