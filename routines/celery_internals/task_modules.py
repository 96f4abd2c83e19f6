"""Imports the modules that a worker would, in a process that is no worker."""

import sys
import threading
from collections.abc import Callable
from itertools import filterfalse
from types import TracebackType
from weakref import WeakKeyDictionary

from celery import Celery, signals
from celery.fixups.django import DjangoFixup

from routines.celery_internals.checks import require
from routines.errors import InvalidInput

# Celery's autodiscovery finds nothing while another call of it is under way, so threads take turns.
_turn = threading.RLock()
_LONGEST_WAIT = 60  # Seconds. The other thread may be waiting for a module that this one is importing.
_importing: set[Celery] = set()
_failures: WeakKeyDictionary[Celery, tuple[Exception, TracebackType | None]] = WeakKeyDictionary()


def check(app: Celery) -> None:
    require(signals.import_modules, "_live_receivers")


def import_task_modules(app: Celery) -> bool:
    """Import `imports`, `include` and what `autodiscover_tasks` finds. Return False if it is too early.

    The loader's own method would also run `django.setup()` again, which resets a web process's logging
    and script prefix, and then every system check.
    """
    if app.loader.worker_initialized:
        return True
    if awaits_django(app) or not _turn.acquire(timeout=_LONGEST_WAIT):
        return False
    is_outermost = app not in _importing  # A task module may itself call the API.
    _importing.add(app)
    try:
        _import(app)
    finally:
        if is_outermost:
            _importing.remove(app)
        _turn.release()
    return is_outermost


def awaits_django(app: Celery) -> bool:
    """Say whether this is a Django project whose models, which task modules may import, are not loaded."""
    if "django.apps" in sys.modules and sys.modules["django.apps"].apps.models_ready:
        return False
    return any(map(_is_djangos, signals.import_modules._live_receivers(app)))


def _is_djangos(receiver: Callable[..., object]) -> bool:
    return isinstance(getattr(receiver, "__self__", None), DjangoFixup)


def _import(app: Celery) -> None:
    try:
        for receiver in filterfalse(_is_djangos, signals.import_modules._live_receivers(app)):
            receiver(signal=signals.import_modules, sender=app)
        for module in app.loader.default_modules:
            app.loader.import_task_module(module)
    except Exception as error:
        first, traceback = _failures.setdefault(app, (error, error.__traceback__))
        # A module that failed halfway declares its names twice when it is tried again, which hides the cause.
        if isinstance(error, InvalidInput) and error is not first:
            raise first.with_traceback(traceback) from first.__cause__
        raise
