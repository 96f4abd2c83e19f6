"""Cancelling jobs, by the API or by Celery's revoke, which is what Flower sends."""

from collections.abc import Sequence
from typing import Any

from routines.errors import RoutinesError
from routines.signals import logger
from routines.store import Store


def cancel_with_children(store: Store, id: str, reason: str) -> list[str]:
    cancelled = store.jobs.cancel([id], reason)
    for children in store.history.children(id):
        cancelled += store.jobs.cancel([child["id"] for child in children], reason)
    return cancelled


def cancel_on_revoke() -> None:
    """Celery signals a revoke only once the message turns up, and never for a job that has none."""
    from celery.worker import control

    def revoke(state: Any, task_id: str | Sequence[str], *args: Any, **options: Any) -> Any:
        # This comes first, or a terminated job would record its own death as a failure.
        try:
            for id in [task_id] if isinstance(task_id, str) else task_id or ():
                if routines := getattr(state.app, "routines", None):
                    cancel_with_children(routines.store, id, "revoked")
        except RoutinesError as error:
            logger.warning("Revoked jobs will be cancelled as their messages arrive: %s", error)
        return control.revoke(state, task_id, *args, **options)

    if control.Panel.data["revoke"] is control.revoke:
        control.Panel.data["revoke"] = revoke
