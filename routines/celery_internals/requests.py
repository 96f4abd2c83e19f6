"""The requests in a worker's main process: which are running, and how those end that cannot say so."""

import heapq
import os
from collections.abc import Callable, Sequence
from typing import Any

from celery import Celery
from celery.exceptions import TimeLimitExceeded
from celery.worker import control, state
from celery.worker.request import Request
from kombu.asynchronous.timer import Entry, Timer, scheduled

from routines.celery_internals.checks import require


def check(app: Celery) -> None:
    require(state, "active_requests", "revoked")
    require(state.active_requests, "data")
    require(
        Request,
        "request_dict",
        "acknowledged",
        "time_start",
        "worker_pid",
        "on_failure",
        "on_timeout",
        "reject",
    )
    require(control, "revoke", "Panel")
    require(control.Panel, "data")
    require(Timer(), "_queue")
    require(scheduled, "entry")
    require(Entry, "canceled")


def active_requests() -> list[Request]:
    """Return the requests that the pool is running. Any thread may ask."""
    # Copying the underlying set is one step for the interpreter, so the consumer cannot change it halfway.
    return [request for ref in state.active_requests.data.copy() if (request := ref()) is not None]


def pool_name(pool: Any) -> str:
    """Return the name of a pool's module, such as "prefork" or "solo"."""
    return type(pool).__module__.rpartition(".")[2]


def is_revoked(request: Request) -> bool:
    """Say whether this worker has been told to revoke the request."""
    return request.id in state.revoked


def has_live_process(request: Request) -> bool:
    """Celery goes on listing a prefork request for ten seconds after its process has died."""
    pid = request.worker_pid or os.getpid()
    try:
        os.kill(pid, 0)
        # It may take five seconds to reap the process, which until then still takes signals.
        return not (hasattr(os, "waitid") and os.waitid(os.P_PID, pid, os.WEXITED | os.WNOHANG | os.WNOWAIT))
    except ChildProcessError:
        return True
    except ProcessLookupError:
        return False


def watch_interruptions(
    before_requeue: Callable[[Request], None], after_drop: Callable[[Request, BaseException], None]
) -> None:
    """Report what Celery does with a message whose task was killed, or lost its process.

    It either puts the message back, or acknowledges it and so drops it. Either may be reported twice.
    """
    stock_failure, stock_timeout, stock_reject = Request.on_failure, Request.on_timeout, Request.reject

    def on_failure(
        request: Request, exc_info: Any, send_failed_event: bool = True, return_ok: bool = False
    ) -> None:
        stock_failure(request, exc_info, send_failed_event, return_ok)
        if request.acknowledged and not return_ok:
            after_drop(request, getattr(exc_info.exception, "exc", None) or exc_info.exception)

    def on_timeout(request: Request, soft: bool, timeout: float) -> None:
        stock_timeout(request, soft, timeout)
        if request.acknowledged and not soft:
            after_drop(request, TimeLimitExceeded(timeout))

    def reject(request: Request, requeue: bool = False) -> None:
        if requeue and not request.acknowledged:
            before_requeue(request)
        stock_reject(request, requeue)

    Request.on_failure, Request.on_timeout, Request.reject = on_failure, on_timeout, reject


def watch_revokes(before_revoke: Callable[[str], None]) -> None:
    """Report each revoked id. Celery's signal comes only with the message, so never where there is none."""

    def revoke(panel_state: Any, task_id: str | Sequence[str], *args: Any, **options: Any) -> Any:
        for id in [task_id] if isinstance(task_id, str) else task_id or ():
            before_revoke(id)
        return control.revoke(panel_state, task_id, *args, **options)

    if control.Panel.data["revoke"] is control.revoke:
        control.Panel.data["revoke"] = revoke


def drop_cancelled_timers(timer: Timer) -> None:
    """Prefork keeps a finished task's time limit in its heap until it would have run out, an hour later."""
    timer._queue[:] = [waiting for waiting in timer._queue if not waiting.entry.canceled]
    heapq.heapify(timer._queue)
