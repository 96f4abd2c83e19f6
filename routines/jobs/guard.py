"""Gives a plain Celery task its job record, and stops a duplicate of its message from running."""

import inspect
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from celery import Celery, Task, current_app, signals, states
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
        case [core.namespace, str(kind), str(routine), *_]:
            return kind, routine
    return None


def job_id_of(request: Any, headers: Any) -> str:
    """The header names the job where a task's own `apply_async` was free to choose another task id."""
    named = [] if _has_borrowed_header(request, headers) else headers[names.HEADER][3:]
    return str(named[0] if named else request.id)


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


def guard_tasks(core: "Core", app: Celery | None = None) -> list[Task]:
    """Celery calls `before_start` only if a task's class has its own, so each class is given one.

    Return the tasks that had no guard until now.
    """
    signals.task_postrun.connect(record_outcome)
    unguarded = [
        task
        for task in (app or core.app).tasks.values()
        if not hasattr(vars(type(task)).get("before_start"), "is_routines_guard")
    ]
    classes: set[Any] = set(map(type, unguarded))
    for task_class in classes:
        task_class.before_start = _guarded(core, inspect.getattr_static(task_class, "before_start"))
    return unguarded


def guard_spawned_process(core: "Core", hostname: str) -> None:
    """A pool process that was not forked has a copy of the app, whose tracers are already built."""
    from celery.app.trace import build_tracer

    for task in guard_tasks(core, current_app):
        task.__trace__ = build_tracer(task.name, task, task.app.loader, hostname, app=task.app)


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


def _guarded(own_core: "Core", before_start: Any) -> Callable[..., Any]:
    def claim_first(task: Task, task_id: str, args: Any, kwargs: Any) -> Any:
        core = task.app.routines.core if hasattr(task.app, "routines") else own_core
        if not hasattr(task.request, "routines_attempt"):  # It has one if this is a call of super().
            _claim(core, task)
        bound = before_start.__get__(task, type(task)) if hasattr(before_start, "__get__") else before_start
        return bound(task_id, args, kwargs)

    claim_first.is_routines_guard = True  # type: ignore[attr-defined]
    return claim_first


def _claim(core: "Core", task: Task) -> None:
    """Refuse with `Ignore`, as any other ending would store a result over the real one."""
    request = task.request
    header = job_header(core, request.headers)
    if header is None:
        is_legacy = task.name in core.registry.legacy and not request.is_eager
        if is_legacy and Attempt.patiently(core.store.moving.is_cancelled, request.id):
            raise Ignore
    elif header[0] in names.PLAIN_KINDS and not _has_borrowed_header(request, request.headers):
        attempt = claim_for(core, task, job_id_of(request, request.headers), *header)
        if attempt is None:
            raise Ignore
        request.routines_attempt = attempt
        running.set(attempt.job)


def _has_borrowed_header(request: Any, headers: Any) -> bool:
    """Tasks often pass their own headers on to the tasks they start. Those are no jobs."""
    return request.parent_id not in (None, request.id) and headers[names.HEADER][3:] != [request.id]
