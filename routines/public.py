"""Every name that `routines` exports. `as` tells a type checker that it is exported."""

# isort: skip_file

from routines import signals as signals
from routines.api import Routines as Routines
from routines.api.agent_slots import AgentSkip as AgentSkip
from routines.api.previewing import Preview as Preview
from routines.api.shared import shared as shared
from routines.api.stats import (
    Activity as Activity,
    Lateness as Lateness,
    Period as Period,
    Summary as Summary,
    Window as Window,
    Worker as Worker,
)
from routines.definitions.planner import Outcome as Outcome
from routines.definitions.reconcile import Coverage as Coverage, Finding as Finding
from routines.diagnostics.demand import LimitUse as LimitUse, QueueDemand as QueueDemand
from routines.diagnostics.forecast import Forecast as Forecast, Hour as Hour
from routines.errors import (
    ArchiveUnavailable as ArchiveUnavailable,
    Conflict as Conflict,
    InvalidInput as InvalidInput,
    NoRoom as NoRoom,
    NotAllowed as NotAllowed,
    NotFound as NotFound,
    PermanentError as PermanentError,
    RetryAfter as RetryAfter,
    RoutinesError as RoutinesError,
    StoreUnavailable as StoreUnavailable,
    WaitTimeout as WaitTimeout,
)
from routines.importers.found import Migration as Migration, Move as Move
from routines.model.actor import acting_as as acting_as
from routines.model.details import (
    AttemptRecord as AttemptRecord,
    JobDetails as JobDetails,
    LogLine as LogLine,
)
from routines.model.missing import (
    MissingReason as MissingReason,
    MissingRun as MissingRun,
    MissingRuns as MissingRuns,
)
from routines.model.outcomes import Skip as Skip, Snooze as Snooze
from routines.model.plans import LimitSpec as LimitSpec
from routines.model.records import (
    Agent as Agent,
    AgentStatus as AgentStatus,
    AuditRecord as AuditRecord,
    Backfill as Backfill,
    BacklogStatus as BacklogStatus,
    Change as Change,
    Check as Check,
    DeadItem as DeadItem,
    Erasure as Erasure,
    Explanation as Explanation,
    Flow as Flow,
    Health as Health,
    JobRecord as JobRecord,
    Level as Level,
    Order as Order,
    Page as Page,
    Pause as Pause,
    Progress as Progress,
    Retries as Retries,
    RetryPlan as RetryPlan,
    Routine as Routine,
    RoutineKind as RoutineKind,
    RoutineStatus as RoutineStatus,
    Run as Run,
    SkippedSlots as SkippedSlots,
    StepOutcome as StepOutcome,
    Streak as Streak,
)
from routines.model.sources import SourceStatus as SourceStatus
from routines.model.specs import (
    AgentSpec as AgentSpec,
    EnqueueSpec as EnqueueSpec,
    FlowRunSpec as FlowRunSpec,
    FlowSpec as FlowSpec,
    Id as Id,
    RoutineSpec as RoutineSpec,
)
from routines.model.states import Kind as Kind, State as State, StateName as StateName, Trigger as Trigger
from routines.schedule.policy import MissedPolicy as MissedPolicy, OverlapPolicy as OverlapPolicy
from routines.schedule.timing import RetriedTiming as RetriedTiming, Timing as Timing
from routines.schedule.values import Duration as Duration, Moment as Moment
from routines.store.address import verify_certificates as verify_certificates
from routines.worker.job import Job as Job, current_job as current_job
