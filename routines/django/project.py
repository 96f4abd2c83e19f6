"""Finds the project's `Routines`."""

from celery import current_app
from django.core.exceptions import ImproperlyConfigured

from routines.api import Routines
from routines.api.shared import shared


def project_routines() -> Routines:
    """Celery's current app belongs to one thread, so it only decides among several."""
    found: list[Routines] = [catalog.app.routines for catalog in shared._catalogs]
    if len(found) == 1:
        return found[0]
    if found and isinstance(current := getattr(current_app, "routines", None), Routines):
        return current
    if found:
        raise ImproperlyConfigured("Several Celery apps have a Routines: call set_default() on one.")
    raise ImproperlyConfigured(
        "No Celery app has a Routines: add `rt = Routines(app)` to the project's celery.py, "
        "and import that module in the project's __init__.py."
    )
