"""System checks for what would keep routines from running. They need no Redis."""

import os
from collections.abc import Iterator
from typing import Any

from django.conf import settings
from django.core import checks
from django.core.exceptions import ImproperlyConfigured
from django.db import Error as DatabaseError

from routines.api import Routines
from routines.api.scheduler_choice import fires_routines
from routines.django.project import project_routines
from routines.errors import InvalidInput
from routines.importers import django_rows
from routines.model.settings import SETTINGS, Settings
from routines.store.address import address_of

_MOST_TASKS = 20


def check_project(**_: object) -> list[Any]:
    try:
        rt = project_routines()
    except ImproperlyConfigured as error:
        return [checks.Error(str(error), id="routines.E001")]
    if rt.app.loader.worker_initialized:  # Celery runs the checks as it starts, and ignores what they find.
        return []
    found = [*_other_schedulers(rt), *_settings_without_namespace(rt)]
    try:
        # Tests and an image's build have no real broker, and must still be able to run commands.
        has_broker = not str(rt.app.conf.broker_write_url or "memory:").startswith("memory:")
        if (ours := Settings(rt.app)).url or has_broker:  # Reading one checks them all.
            address_of(rt.app, ours)
    except InvalidInput as error:
        return [*found, checks.Error(str(error), id="routines.E002")]
    return [*found, *_denied_tasks(rt)]


def _other_schedulers(rt: Routines) -> Iterator[Any]:
    # `celery beat` takes the variable for its option -S.
    if (name := os.environ.get("CELERY_BEAT_SCHEDULER")) and not fires_routines(name):
        problem = f"The environment variable CELERY_BEAT_SCHEDULER names {name}, which fires no routines."
        yield checks.Warning(problem, hint="Unset it.", id="routines.W001")
    if not fires_routines(name := rt.app.conf.beat_scheduler):
        problem = f"The setting beat_scheduler names {name}, which fires no routines."
        hint = "Remove it or, if it has schedules of its own, run `celery beat -S routines` beside it."
        yield checks.Warning(problem, hint=hint, id="routines.W001")


def _settings_without_namespace(rt: Routines) -> Iterator[Any]:
    for name in (f"ROUTINES_{name.upper()}" for name in SETTINGS):
        if hasattr(settings, name) and rt.app.conf.get(name.lower()) is None and name not in os.environ:
            hint = f"Name it {rt.app.namespace}_{name}." if rt.app.namespace else None
            yield checks.Warning(f"Celery does not read the setting {name}.", hint=hint, id="routines.W002")


def _denied_tasks(rt: Routines) -> Iterator[Any]:
    if not django_rows.is_installed() or rt.settings.django_celery_beat is False:
        return
    try:
        rows = django_rows.table().filter(enabled=True)
        tasks = sorted(rows.values_list("task", flat=True).distinct()) if django_rows.has_table() else []
    except (DatabaseError, ImproperlyConfigured):  # As while an image is built.
        return
    for task in [task for task in tasks if not rt.catalog.is_allowed(task.strip())][:_MOST_TASKS]:
        problem = f"A periodic task of django-celery-beat runs {task!r}, which is not allowed."
        yield checks.Warning(problem, hint=f"Add rt.allow({task!r}) to a tasks.py.", id="routines.W003")
