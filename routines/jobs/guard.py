"""Gives a plain Celery task its job record, and stops a duplicate of its message from running."""

from collections.abc import Callable
from functools import wraps
from typing import TYPE_CHECKING, Any

from celery import Task, states
from celery.exceptions import Ignore

from routines import names
from routines.checks import error_text
from routines.jobs.attempt import Attempt
from routines.jobs.job import running

if TYPE_CHECKING:
    from routines.core import Core


def job_header(core: "Core", headers: Any) -> tuple[str, str] | None:
    """Return the kind of job and its routine, if this namespace sent the message."""
    match (headers or {}).get(names.HEADER):
        case [core.namespace, str(kind), str(routine)]:
            return kind, routine
    return None


def claim_for(core: "Core", task: Task, id: str, kind: str, routine: str) -> Attempt | None:
    request = task.request
    return Attempt.claim(
        core,
        id,
        kind=kind,
        routine=routine,
        retries=request.retries or 0,
        worker=request.hostname or "",
        queue=(request.delivery_info or {}).get("routing_key") or "",
        acks_late=bool(task.acks_late) or None,
    )


def guard_tasks(core: "Core") -> None:
    """Celery calls `before_start` only if a task's class has its own, so each class is given one."""
    for task in core.app.tasks.values():
        task_class = type(task)
        if not getattr(task_class.before_start, "is_routines_guard", False) or "before_start" not in vars(
            task_class
        ):
            task_class.before_start = _guarded(task_class.before_start)


def record_outcome(sender: Task, state: str | None, retval: Any, **_: Any) -> None:
    """Receives `task_postrun`."""
    request = sender.request
    attempt: Attempt | None = vars(request).pop("routines_attempt", None)
    if attempt is None:
        return
    running.set(None)
    if state in (states.SUCCESS, states.IGNORED):
        attempt.finish("succeeded")
    elif state == states.RETRY:
        cause = getattr(retval, "exc", None) or retval
        attempt.finish("queued", retries=request.retries + 1, error=error_text(cause))
    elif state == states.REJECTED and getattr(retval, "requeue", False):
        attempt.finish("queued", retries=request.retries or None)
    else:
        is_error = isinstance(retval, BaseException)
        attempt.finish("failed", error=error_text(retval) if is_error else "the task was interrupted")


def _guarded(before_start: Callable[..., Any]) -> Callable[..., Any]:
    def claim_first(task: Task, task_id: str, args: Any, kwargs: Any) -> Any:
        request = task.request
        routines = getattr(task.app, "routines", None)
        header = (
            routines
            and not hasattr(request, "routines_attempt")
            and job_header(routines.core, request.headers)
        )
        if routines and header and header[0] in names.PLAIN_KINDS:
            attempt = claim_for(routines.core, task, task_id, *header)
            if attempt is None:
                raise Ignore  # Any other ending would store a result over the real one.
            request.routines_attempt = attempt
            running.set(attempt.job)
        return before_start(task, task_id, args, kwargs)

    # Celery takes a method of its own modules for one that was not overridden.
    guard = wraps(before_start, assigned=("__name__", "__doc__"))(claim_first)
    guard.is_routines_guard = True  # type: ignore[attr-defined]
    return guard
