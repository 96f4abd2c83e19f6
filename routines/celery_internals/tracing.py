"""Celery's tracers, the functions that run a task with its signals and store its result."""

import sys
from collections.abc import Callable
from functools import partial, wraps
from typing import Any

from billiard.einfo import ExceptionInfo
from celery import Celery, Task, signals, states
from celery.app import trace
from celery.exceptions import Ignore

from routines.celery_internals.checks import exit_if_missing, require, require_use

Tracer = Callable[..., Any]  # It takes a task id, args, kwargs and the request as a dict.
_is_patched = False


def check(app: Celery) -> None:
    require(trace, "build_tracer", "TraceInfo", "trace_ok_t")
    require(trace.trace_ok_t, "retval", "info")
    require(trace.TraceInfo, "state", "retval")
    require_use(trace, "fast_trace_task", "__trace__")
    signals.celeryd_after_setup.connect(_check_consumer)


def _check_consumer(**_: Any) -> None:
    """This comes late, as an early import would hide from the consumer a builder that Sentry patches."""
    with exit_if_missing():
        from celery.worker import consumer

        require(consumer.consumer, "build_tracer")
        require_use(consumer.Consumer, "update_strategies", "build_tracer")


def patch_tasks(around_tracer: Callable[..., Any], around_retry: Callable[..., Any]) -> None:
    """Put one function around every tracer that is built from now on, and one around `Task.retry`.

    Each is called with Celery's function, the task, and the call's arguments. Only the first call counts.
    """
    global _is_patched
    if _is_patched:
        return
    _is_patched = True
    # The consumer's module has its own name for the builder, once it has been imported.
    module: Any
    for module in filter(None, (trace, sys.modules.get("celery.worker.consumer.consumer"))):
        module.build_tracer = _building(module.build_tracer, around_tracer)
    stock_retry = Task.retry

    @wraps(stock_retry)
    def retry(task: Task, *args: Any, **options: Any) -> Any:
        return around_retry(stock_retry, task, *args, **options)

    Task.retry = retry


def rebuild_tracers(app: Celery, hostname: str) -> None:
    """Replace the tracers that a pool process built before they were patched."""
    for name, task in app.tasks.items():
        task.__trace__ = trace.build_tracer(name, task, app.loader, hostname, app=app)


def outcome_of(traced: Any) -> tuple[str, Any]:
    """Return Celery's state for what a tracer returned, and the exception if there was one."""
    return (traced.info.state, traced.info.retval) if traced.info else (states.SUCCESS, None)


def traceback_of(traced: Any) -> str | None:
    """Return the traceback of a task that failed or is to be retried. Celery has cleared the error's own."""
    has_failed = traced.info and traced.info.state in (states.FAILURE, states.RETRY)
    return getattr(traced.retval, "traceback", None) if has_failed else None


def ignored() -> Any:
    """Return what a tracer does for a task that raises `Ignore`: no result is stored, and no event sent."""
    try:
        raise Ignore
    except Ignore as error:
        return trace.trace_ok_t(ExceptionInfo(internal=True), trace.TraceInfo(states.IGNORED, error), 0, None)


def _building(build: Callable[..., Tracer], around: Callable[..., Any]) -> Callable[..., Tracer]:
    @wraps(build)
    def build_tracer(name: str, task: Task, *args: Any, **options: Any) -> Tracer:
        return partial(around, build(name, task, *args, **options), task)

    return build_tracer
