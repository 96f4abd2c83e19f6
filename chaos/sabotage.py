"""Takes one safeguard out of the library, to show that the checker notices."""

from typing import Any

from routines import Routines
from routines.store.jobs import JobStore


def remove_duplicate_guard(rt: Routines) -> None:
    """Let a worker run any message that names a job, whatever has become of that job."""
    guarded = JobStore.start

    def start(self: JobStore, id: str, token: str, **message: Any) -> dict[str, Any]:
        if claim := guarded(self, id, token, **message):
            return claim
        store = rt.store
        (job,) = store.history.read([id])
        (stored,) = store.timers.read([job["routine"]])
        now = store.link.now()
        return {"now": now, "job": {"attempt": 1, **job}, "entry": stored.entry, "flow": stored.flow}

    JobStore.start = start


def remove_watchdog(rt: Routines) -> None:
    from routines_beat.watchdog import Watchdog

    Watchdog.make_round = lambda self, heartbeat: []


def remove_callback_threads(rt: Routines) -> None:
    rt.catalog.callbacks.start = lambda timeout: None


def remove_limits(rt: Routines) -> None:
    rt.catalog.registry.limits["vendor"]["running"] = 1000


SABOTAGE = {
    "duplicate-guard": remove_duplicate_guard,
    "limits": remove_limits,
    "watchdog": remove_watchdog,
    "callback-threads": remove_callback_threads,
}
