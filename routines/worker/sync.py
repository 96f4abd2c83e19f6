"""Runs a source's job."""

from routines.definitions.making_up import serve_returned
from routines.definitions.registry import Source
from routines.definitions.sync import Sync
from routines.model.states import State
from routines.store.sources import SyncSuperseded
from routines.worker.attempt import Attempt


def run_sync(attempt: Attempt, source: Source) -> None:
    if reason := source.why_idle():
        attempt.finish(State.SKIPPED, reason=reason)
        return
    sync = Sync(attempt.store, attempt.catalog, source)
    try:
        sync.run()
    except SyncSuperseded as error:
        attempt.finish(State.SKIPPED, reason=str(error))
    else:
        if source.of == "agents":
            serve_returned(attempt.store, attempt.catalog)
        attempt.finish(State.SUCCEEDED, reason=sync.summary)
