"""Selects this library's scheduler for an app, unless that would drop one of the app's own."""

from typing import Any

from celery import Celery

from routines.celery_internals.configuring import override_setting
from routines.signals import logger

SCHEDULER = "routines_beat:RoutinesScheduler"
# Stock beat's, RedBeat's and django-celery-beat's, whose entries are carried over. "django" is an alias.
_REPLACED = frozenset({"celery", "redbeat", "django_celery_beat", "django"})


def select_scheduler(app: Celery) -> None:
    """Set `beat_scheduler`. Any other class stays, to be judged by `check_scheduler` once it is imported."""
    if _is_replaced(app.conf.beat_scheduler):
        override_setting(app, "beat_scheduler", SCHEDULER)


def check_scheduler(service: Any) -> None:
    """Warn of a beat that fires no routines, or raise `SystemExit` if the app's own class is the cause."""
    if hasattr(service.scheduler, "routines"):
        return
    name, setting = type(service.scheduler).__name__, service.app.conf.beat_scheduler
    if service.scheduler_cls == setting and not _is_replaced(setting):
        logger.critical(
            "The beat cannot start: beat_scheduler names %s, which fires no routines. "
            "Remove the setting, or make that class extend routines_beat.RoutinesScheduler.",
            name,
        )
        raise SystemExit(2)
    logger.warning("This beat uses %s, so it fires no routines. Remove -S and beat_scheduler.", name)


def _is_replaced(scheduler: str | type | None) -> bool:
    path = scheduler.__module__ if isinstance(scheduler, type) else scheduler
    return not path or path.replace(":", ".").partition(".")[0] in _REPLACED
