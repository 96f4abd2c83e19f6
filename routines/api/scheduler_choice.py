"""Selects this library's scheduler for an app, unless that would drop one of the app's own."""

from typing import Any

from celery import Celery
from celery.utils.imports import load_extension_class_names, symbol_by_name

from routines.celery_internals.configuring import override_setting
from routines.celery_internals.startup import exit_on_mistake
from routines.definitions.beat_entries import beat_routine_id
from routines.definitions.catalog import Catalog
from routines.errors import InvalidInput, StoreUnavailable
from routines.model.names import DJANGO_SOURCE
from routines.signals import logger
from routines.store import Store

SCHEDULER = "routines_beat:RoutinesScheduler"
# Stock beat's, RedBeat's and django-celery-beat's, whose entries are carried over. "django" is an alias.
_REPLACED = frozenset({"celery", "redbeat", "django_celery_beat", "django"})


def select_scheduler(app: Celery) -> None:
    """Set `beat_scheduler`. Any other class stays, to be judged by `check_scheduler` once it is imported."""
    if _is_replaced(app.conf.beat_scheduler):
        override_setting(app, "beat_scheduler", SCHEDULER)


def fires_routines(scheduler: str | type) -> bool:
    """Say whether a value for `-S` or `beat_scheduler` names this library's class, or one that extends it."""
    try:
        found = symbol_by_name(scheduler, dict(load_extension_class_names("celery.beat_schedulers")))
    except (ImportError, AttributeError, ValueError):
        return False
    return isinstance(found, type) and issubclass(found, symbol_by_name(SCHEDULER))


def check_scheduler(service: Any, store: Store, catalog: Catalog) -> None:
    """Fit a beat that fires no routines to run beside ours, or raise `SystemExit` if it cannot."""
    scheduler = service.scheduler
    if hasattr(scheduler, "routines"):
        return
    name = type(scheduler).__name__
    if _is_replaced(service.scheduler_cls):
        logger.warning("This beat uses %s, so it fires no routines. Remove -S and beat_scheduler.", name)
        return
    with exit_on_mistake("beat"):
        if service.scheduler_cls == service.app.conf.beat_scheduler and not _has_scheduler_option():
            raise InvalidInput(
                f"beat_scheduler names {name}, which fires no routines, and removing the setting would stop "
                f"every schedule that {name} keeps outside beat_schedule. To have both, run two beats: one "
                f"with `-S routines`, and one with `-S {type(scheduler).__module__}:{name}`."
            )
        if DJANGO_SOURCE in catalog.registry.sources and _reads_periodic_tasks(scheduler):
            raise InvalidInput(
                f"{name} sends the periodic tasks of {DJANGO_SOURCE}, and so does the beat of routines. "
                f"Set routines_django_celery_beat = False to leave them to {name}."
            )
    _leave_beat_schedule(scheduler, store)
    logger.warning("This beat uses %s, so it fires no routines. Run one with `-S routines` beside it.", name)


def _leave_beat_schedule(scheduler: Any, store: Store) -> None:
    """Pass over the entries that a beat of ours has taken on, also where the other's table has copies."""
    apply_entry = scheduler.apply_entry

    def apply_unless_ours(entry: Any, *args: Any, **kwargs: Any) -> None:
        if not _is_ours(store, entry):
            apply_entry(entry, *args, **kwargs)

    scheduler.apply_entry = apply_unless_ours


def _is_ours(store: Store, entry: Any) -> bool:
    try:
        stored = store.timers.entry(beat_routine_id(entry.name))
    except StoreUnavailable:  # Ours will catch up.
        return entry.name in (store.link.app.conf.beat_schedule or ())
    return stored is not None and stored.definition.task == entry.task


def _has_scheduler_option() -> bool:
    """Celery fills the option in from the setting, so only click knows whether it was given."""
    from click import get_current_context
    from click.core import ParameterSource

    command = get_current_context(silent=True)
    return bool(command and command.get_parameter_source("scheduler") is ParameterSource.COMMANDLINE)


def _reads_periodic_tasks(scheduler: object) -> bool:
    from routines.importers import django_rows

    model = getattr(scheduler, "Model", None)
    return isinstance(model, type) and issubclass(model, django_rows.model())


def _is_replaced(scheduler: str | type | None) -> bool:
    path = scheduler.__module__ if isinstance(scheduler, type) else scheduler
    return not path or path.replace(":", ".").partition(".")[0] in _REPLACED
