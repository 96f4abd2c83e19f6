"""Gives a plain Celery task its job record, and stops a second delivery of its message from running.

The task never sees the library's header, so whatever it sends is no job's message. Only its retries are
given the header again, to keep them under the same record.
"""

import os
import time
from collections.abc import Callable, Mapping
from contextvars import ContextVar
from dataclasses import dataclass
from datetime import datetime
from functools import partial
from typing import Any

from celery import Task, states
from celery.app.task import Context
from celery.exceptions import Reject, Retry
from celery.utils.time import maybe_make_aware

from routines.celery_internals import tracing
from routines.definitions.catalog import Catalog
from routines.errors import InvalidInput, RetryAfter, StoreUnavailable
from routines.model import names
from routines.model.checks import error_text
from routines.model.states import Kind, State
from routines.signals import logger
from routines.store import Store
from routines.store.jobs import Ending
from routines.store.link import StoreNotUpgraded
from routines.worker.attempt import Attempt
from routines.worker.header import Header, nested_headers, read_header
from routines.worker.job import running
from routines.worker.logs import follow_logging
from routines.worker.other_tasks import add_time, queue_of, take_time

TOKEN = "routines_token"  # The field in which a worker's main process names the attempt's fencing token.
_OWN_FIELDS = (names.HEADER, names.BROADCAST_HEADER, names.REVISION_HEADER, TOKEN)


class Overlap(Exception):
    """The job was taken for lost, and another has its overlap lock."""


@dataclass
class _Run:
    task_id: str
    header: Header
    retry: Retry | None = None  # The last that the task sent, whether or not it raised it.


_current_run: ContextVar[_Run | None] = ContextVar("routines_run", default=None)


def guard_tasks(store: Store, catalog: Catalog) -> None:
    """Guard every task whose tracer is built from now on."""
    follow_logging()
    tracing.patch_tasks(partial(_trace, store, catalog), _retry)


def new_token() -> str:
    """Return a fencing token for one attempt."""
    return os.urandom(8).hex()


def start_attempt(
    store: Store, catalog: Catalog, task: Task, header: Header, request: Mapping[str, Any]
) -> Attempt | None:
    """Start the job that a header names. Return None if the message is a duplicate, or is refused.

    Raises `Overlap`, for a plain task alone.
    """
    token, queue = request.get(TOKEN) or new_token(), queue_of(request)
    started = Attempt.with_retries(
        store.jobs.start,
        header.job_id,
        token,
        kind=header.kind,
        routine=header.routine,
        retries=request.get("retries") or 0,
        worker=request.get("hostname") or "",
        queue=queue,
        acks_late=bool(task.acks_late),
        broadcast=bool(request.get(names.BROADCAST_HEADER)),
        revision=request.get(names.REVISION_HEADER) or nested_headers(request).get(names.REVISION_HEADER),
        others=take_time(queue),
    )
    if started and started.get("overlaps"):
        raise Overlap
    return Attempt(store, catalog, token, started) if started else None


def retry_details(task: Task, retry: Retry, request: Mapping[str, Any]) -> Ending:
    """Return what the record says of a retry that Celery has sent for this request."""
    wait = retry.when or 0
    if isinstance(wait, datetime):
        wait = (maybe_make_aware(wait, task.app.timezone) - task.app.now()).total_seconds()
    queue = retry.sig.options.get("queue") if retry.sig else None
    return {
        "retries": (request.get("retries") or 0) + 1,
        "error": error_text(retry.exc or retry, request.get("args"), request.get("kwargs")),
        "delay": max(round(wait * 1000), 0) if isinstance(wait, int | float) else 0,
        "queue": getattr(queue, "name", queue),
    }


def _trace(
    store: Store,
    catalog: Catalog,
    tracer: tracing.Tracer,
    task: Task,
    id: str,
    args: Any,
    kwargs: Any,
    request: dict[str, Any] | None = None,
) -> Any:
    """Run around Celery's tracer, so that a message that must not run sends no signal and stores no state."""
    if owner := getattr(task.app, "routines", None):  # A process may have several apps.
        store, catalog = owner.store, owner.catalog
    request = request or {}
    header, began = read_header(store, request), time.monotonic()
    if header and not _is_store_ready(store):
        _put_off(task, Context(_without_header(request), args=args, kwargs=kwargs), header, store)
        return tracing.ignored()
    if not (header and header.is_plain):
        is_legacy = task.name in catalog.registry.legacy and not (header or request.get("is_eager"))
        if is_legacy and Attempt.with_retries(store.moving.is_cancelled, id):
            return tracing.ignored()
        traced = tracer(id, args, kwargs, request)
        if not (request.get("is_eager") or (header and _takes_turns(header, catalog))):
            add_time(request, time.monotonic() - began)
        return traced

    seen_by_task = _without_header(request) | {"args": args, "kwargs": kwargs}
    try:
        attempt = start_attempt(store, catalog, task, header, request)
    except Overlap:
        _put_off(task, Context(seen_by_task), header, store)
        attempt = None
    if attempt is None:
        return tracing.ignored()

    attempt.parameters = args, kwargs
    if args or kwargs:
        attempt.note().keep_arguments({"args": args, "kwargs": kwargs})
    run = _Run(id, header)
    outer_job, outer_run = running.set(attempt.job), _current_run.set(run)
    try:
        traced = tracer(id, args, kwargs, seen_by_task)
    except Exception as error:  # The main process reports whatever else can stop a task.
        attempt.note().keep_traceback(error)
        _record(attempt, task, seen_by_task, run.retry, states.FAILURE, error)
        raise
    finally:
        running.reset(outer_job)
        _current_run.reset(outer_run)
    if not attempt.job.agent and header.kind != Kind.CALL:  # It took no turn.
        add_time(request, time.monotonic() - began)
    if text := tracing.traceback_of(traced):
        attempt.note().keep_traceback(text)
    elif not traced.info and traced.retval is not None:
        attempt.note().keep_result(traced.retval)
    _record(attempt, task, seen_by_task, run.retry, *tracing.outcome_of(traced))
    return traced


def _takes_turns(header: Header, catalog: Catalog) -> bool:
    if header.kind == Kind.SYSTEM:
        return bool((system := catalog.registry.system_of(header.routine)) and system.per_agent)
    return header.kind in (Kind.FLOW, Kind.ITEM, Kind.AGENT)


def _is_store_ready(store: Store) -> bool:
    """Until an upgrade is over, a job's message is put off, so that the application's own tasks go on."""
    try:
        store.link.send()
    except StoreNotUpgraded:
        return False
    except StoreUnavailable:  # Starting the job waits for it.
        pass
    return True


def _put_off(task: Task, request: Context, header: Header, store: Store) -> None:
    """Send the same message again, for later. It may be a retry, which only the message describes."""
    headers = _with_header(request.as_execution_options()["headers"], header)
    task.signature_from_request(request, headers=headers, countdown=store.settings.lease / 2000).apply_async()


def _record(
    attempt: Attempt, task: Task, request: dict[str, Any], retry: Retry | None, state: str, error: Any
) -> None:
    try:
        if retry:
            if isinstance(retry.exc, RetryAfter):
                retry.exc = _after_holding(attempt, retry.exc)
            attempt.finish(State.QUEUED, **retry_details(task, retry, request))
        elif state in (states.SUCCESS, states.IGNORED):
            attempt.succeed()
        elif isinstance(error, Reject) and error.requeue and task.acks_late:
            attempt.finish(State.QUEUED, retries=request.get("retries"))
        else:
            error = _after_holding(attempt, error) if isinstance(error, RetryAfter) else error
            attempt.finish(State.FAILED, error=error_text(error, request["args"], request["kwargs"]))
    except StoreUnavailable as outage:  # Raised, it would pass for the task's own failure.
        logger.error("The outcome of job %s is not recorded: %s", attempt.id, outage)


def _after_holding(attempt: Attempt, error: RetryAfter) -> Exception:
    """Hold the limit that the error names. Return what to record, which says so if there is no such limit."""
    try:
        attempt.hold_limit(error)
    except InvalidInput as mistake:
        return mistake
    return error


def _retry(stock_retry: Callable[..., Retry], task: Task, *args: Any, **options: Any) -> Retry:
    run = _current_run.get()
    if run is None or task.request.id != run.task_id or task.request.called_directly:
        return stock_retry(task, *args, **options)
    headers = options.get("headers") or task.request.as_execution_options()["headers"]
    try:
        run.retry = stock_retry(task, *args, **options | {"headers": _with_header(headers, run.header)})
    except Retry as retry:
        run.retry = retry
        raise
    return run.retry


def _with_header(headers: Mapping[str, Any] | None, header: Header) -> dict[str, Any]:
    return {**(headers or {}), names.HEADER: list(header)}


def _without_header(request: Mapping[str, Any]) -> dict[str, Any]:
    fields = {name: value for name, value in request.items() if name not in _OWN_FIELDS}
    if names.HEADER in (nested := nested_headers(request)):
        fields["headers"] = _without_header(nested)
    return fields
