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
)

if TYPE_CHECKING:
    from routines import signals
    from routines.api import Routines
    from routines.api.shared import shared
    from routines.model.actor import acting_as
    from routines.store.address import verify_certificates
    from routines.worker.job import Job, current_job
else:
    # The pytest plugin imports this package in every test run, so Celery and Redis load on first use.
    _HOMES = {
        "Job": "worker.job",
        "Routines": "api",
        "acting_as": "model.actor",
        "current_job": "worker.job",
        "shared": "api.shared",
        "signals": "signals",
        "verify_certificates": "store.address",
    }

    def __getattr__(name):
        if name not in _HOMES:
            raise AttributeError(f"module 'routines' has no attribute {name!r}")
        module = import_module(f"routines.{_HOMES[name]}")
        return globals().setdefault(name, module if name == "signals" else getattr(module, name))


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
    "shared",
    "signals",
    "verify_certificates",
]
