"""Noticing when `add_periodic_task` replaces one unnamed entry with another."""

from typing import Any

from celery import Celery

from routines.celery_internals.checks import require


def watch_unnamed_entries(app: Celery) -> None:
    """Start noting clashes. Celery names an entry after its signature alone, and keeps the last."""
    add = getattr(app, "_add_periodic_task", None)  # `check` reports its absence.
    app.replaced_entries = replaced = {}

    def add_and_note(key: str, entry: dict[str, Any], name: str | None = None) -> None:
        earlier = app.conf.beat_schedule.get(key)
        if name is None and earlier is not None and earlier != entry:
            replaced[key] = earlier
        add(key, entry, name=name)  # type: ignore[misc]

    app._add_periodic_task = add_and_note


def replaced_entries(app: Celery) -> list[str]:
    """Return the names under which an entry was lost."""
    return list(getattr(app, "replaced_entries", ()))


def check(app: Celery) -> None:
    """Raise `MissingInternal` if a name used here is gone."""
    require(Celery, "_add_periodic_task")
