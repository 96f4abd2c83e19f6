"""Cancelling jobs, by the API or by Celery's revoke, which is what Flower sends."""

from routines.store import Store


def cancel_with_children(store: Store, id: str, reason: str) -> list[str]:
    cancelled = store.jobs.cancel([id], reason)
    for parent in store.history.read(cancelled):
        cancelled += store.jobs.cancel_pending_children(parent)
    for children in store.history.children(id):
        cancelled += store.jobs.cancel([child["id"] for child in children], reason)
    return cancelled
