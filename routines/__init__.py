"""A Celery beat scheduler that keeps its timers, records every run and restarts what has stalled."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from routines.public import *  # noqa: F403
else:
    # The pytest plugin imports this package in every test run, so Celery and Redis load on first use.
    def __getattr__(name):
        if name == "signals":  # The package's own modules import it from here.
            return import_module("routines.signals")
        if name == "__all__" or not name.startswith("_"):
            public = vars(import_module("routines.public"))
            exported = {name: value for name, value in public.items() if name[0].isalpha()}
            globals().update(exported, __all__=sorted(exported))
        if name not in globals():
            raise AttributeError(f"module 'routines' has no attribute {name!r}")
        return globals()[name]
