"""Reports a job that died with its worker on its last attempt, as it could not do so itself."""

from celery.exceptions import WorkerLostError

from routines.definitions.catalog import Catalog
from routines.definitions.wrappers import around_job, job_tags
from routines.model.states import PLAIN_KINDS, State
from routines.store import Store


def report_if_abandoned(store: Store, catalog: Catalog, id: str) -> None:
    """Look at a job whose lease has expired. A plain task is left to Celery, as under stock beat."""
    for record in store.history.read([id]):
        if record["state"] == State.FAILED and record["kind"] not in PLAIN_KINDS:
            with around_job(catalog.job_wrappers, record["routine"], job_tags(record)) as on_error:
                on_error(WorkerLostError(record["error"]), is_final=True)
