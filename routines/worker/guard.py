"""Gives a plain Celery task its job record, and stops a duplicate of its message from running."""

import inspect
from collections.abc import Callable
from typing import Any

from celery import Celery, Task, current_app, signals, states
from celery.exceptions import Ignore

from routines.definitions.catalog import Catalog
from routines.model import names
from routines.model.checks import error_text
from routines.store import Store
from routines.worker.attempt import Attempt
from routines.worker.job import running


def job_header(store: Store, headers: Any) -> tuple[str, str] | None:
    """Return the kind of job and its routine, if this namespace sent the message."""
    match (headers or {}).get(names.HEADER):
        case [store.namespace, str(kind), str(routine), *_]:
            return kind, routine
    return None


def job_id_of(request: Any, headers: Any) -> str:
    """The header names the job where a task's own `apply_async` was free to choose another task id."""
    named = [] if _has_borrowed_header(request, headers) else headers[names.HEADER][3:]
    return str(named[0] if named else request.id)


def claim_for(store: Store, catalog: Catalog, task: Task, id: str, kind: str, routine: str) -> Attempt | None:
    request = task.request
    return Attempt.claim(
        store,
        catalog,
        id,
        kind=kind,
        routine=routine,
        retries=request.retries or 0,
        worker=request.hostname or "",
        queue=(request.delivery_info or {}).get("routing_key") or "",
        acks_late=bool(task.acks_late) or None,
    )


def guard_tasks(store: Store, catalog: Catalog, app: Celery | None = None) -> list[Task]:
    """Celery calls `before_start` only if a task's class has its own, so each class is given one.

    Return the tasks that had no guard until now.
    """
    signals.task_postrun.connect(record_outcome)
    unguarded = [
        task
        for task in (app or catalog.app).tasks.values()
        if not hasattr(vars(type(task)).get("before_start"), "is_routines_guard")
    ]
    classes: set[Any] = set(map(type, unguarded))
    for task_class in classes:
        task_class.before_start = _guarded(store, catalog, inspect.getattr_static(task_class, "before_start"))
    return unguarded


def guard_spawned_process(store: Store, catalog: Catalog, hostname: str) -> None:
    """A pool process that was not forked has a copy of the app, whose tracers are already built."""
    from celery.app.trace import build_tracer

    for task in guard_tasks(store, catalog, current_app):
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


def _guarded(store: Store, catalog: Catalog, before_start: Any) -> Callable[..., Any]:
    def claim_first(task: Task, task_id: str, args: Any, kwargs: Any) -> Any:
        owner = getattr(task.app, "routines", None)  # A class may serve several apps.
        if not hasattr(task.request, "routines_attempt"):  # It has one if this is a call of super().
            _claim(owner.store if owner else store, owner.catalog if owner else catalog, task)
        bound = before_start.__get__(task, type(task)) if hasattr(before_start, "__get__") else before_start
        return bound(task_id, args, kwargs)

    claim_first.is_routines_guard = True  # type: ignore[attr-defined]
    return claim_first


def _claim(store: Store, catalog: Catalog, task: Task) -> None:
    """Refuse with `Ignore`, as any other ending would store a result over the real one."""
    request = task.request
    header = job_header(store, request.headers)
    if header is None:
        is_legacy = task.name in catalog.registry.legacy and not request.is_eager
        if is_legacy and Attempt.with_retries(store.moving.is_cancelled, request.id):
            raise Ignore
    elif header[0] in names.PLAIN_KINDS and not _has_borrowed_header(request, request.headers):
        attempt = claim_for(store, catalog, task, job_id_of(request, request.headers), *header)
        if attempt is None:
            raise Ignore
        request.routines_attempt = attempt
        running.set(attempt.job)


def _has_borrowed_header(request: Any, headers: Any) -> bool:
    """Tasks often pass their own headers on to the tasks they start. Those are no jobs."""
    return request.parent_id not in (None, request.id) and headers[names.HEADER][3:] != [request.id]
