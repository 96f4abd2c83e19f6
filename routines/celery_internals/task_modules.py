"""Imports the modules that a worker would, in a process that is no worker."""

import sys

from celery import Celery, signals
from celery.fixups.django import DjangoFixup

from routines.celery_internals.checks import require


def check(app: Celery) -> None:
    require(signals.import_modules, "_live_receivers")


def import_task_modules(app: Celery) -> bool:
    """Import `imports`, `include` and what `autodiscover_tasks` finds. Return False if it is too early.

    The loader's own method would also run `django.setup()` again, which resets a web process's logging
    and script prefix, and then every system check.
    """
    if app.loader.worker_initialized:
        return True
    receivers = signals.import_modules._live_receivers(app)
    others = [r for r in receivers if not isinstance(getattr(r, "__self__", None), DjangoFixup)]
    if others != receivers and not (
        "django.apps" in sys.modules and sys.modules["django.apps"].apps.models_ready
    ):
        return False
    for receiver in others:
        receiver(signal=signals.import_modules, sender=app)
    for module in app.loader.default_modules:
        app.loader.import_task_module(module)
    return True
