"""A Celery beat scheduler that keeps its timers, records every run and restarts what has stalled."""

from routines import signals
from routines.api import Routines
from routines.core import acting_as
from routines.errors import (
    Conflict,
    InvalidInput,
    NotAllowed,
    NotFound,
    PermanentError,
    RetryAfter,
    RoutinesError,
    StoreUnavailable,
)
from routines.jobs.job import Job, current_job
from routines.store.address import verify_certificates

__all__ = [
    "Conflict",
    "InvalidInput",
    "Job",
    "NotAllowed",
    "NotFound",
    "PermanentError",
    "RetryAfter",
    "Routines",
    "RoutinesError",
    "StoreUnavailable",
    "acting_as",
    "current_job",
    "signals",
    "verify_certificates",
]
