"""Keeps an enqueued task's `AsyncResult` true where no worker gets a message to report on."""

from collections.abc import Sequence

from celery import Celery
from celery.backends.base import DisabledBackend

from routines.model.batches import batched
from routines.model.checks import error_text
from routines.model.states import Kind, State
from routines.signals import logger
from routines.store import Store


def revoke_results(store: Store, app: Celery, ids: Sequence[str], *, undoes: bool = False) -> None:
    """Mark those that are cancelled tasks as revoked. With `undoes`, make them pending again."""
    for page in () if not ids or isinstance(app.backend, DisabledBackend) else batched(ids, 500):
        jobs = [job for job in store.history.read(page) if job["kind"] == Kind.CALL]
        try:
            for job in jobs:
                if job["state"] != State.CANCELLED or "stopping" in job or "completed" in job:
                    continue
                if not undoes:
                    app.backend.mark_as_revoked(job["id"], job.get("reason", ""))
                elif "started" not in job:
                    app.backend.forget(job["id"])
        except Exception as error:  # The job's own record counts, and not every backend can do this.
            logger.warning("The result of a cancelled task is not updated: %s", error_text(error))
            return
