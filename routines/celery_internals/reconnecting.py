"""Keeps a worker alive, and its running tasks listed, when it loses its broker."""

import time
from collections.abc import Callable
from typing import Any

from billiard.pool import ApplyResult
from celery import Celery
from celery.concurrency.asynpool import AsynPool
from celery.worker import state
from celery.worker.request import Request
from kombu import Connection
from redis.exceptions import ResponseError

from routines.celery_internals.checks import exit_if_missing, require, require_use


def check(app: Celery) -> None:
    require(Connection, "_do_close_transport")
    require(Request, "_apply_result", "worker_pid")
    require(ApplyResult, "_write_to")
    require_use(ApplyResult, "__init__", "_accepted", "_worker_pid", "_time_accepted", "_soft_timeout")
    require_use(AsynPool, "__init__", "_busy_workers")
    require_use(AsynPool, "_create_timelimit_handlers", "_tref_for_id", "on_timeout_set")
    require(state, "reserved_requests", "active_requests")


def survive_connection_loss(consumer: Any, is_job: Callable[[Request], object]) -> None:
    """Patch a consumer that has not yet connected."""
    # Checked here: importing the class earlier would hide from it a tracer that Sentry installs later.
    with exit_if_missing():
        require(consumer, "connection_errors", "on_connection_error_after_connected", "on_close")
    is_redis = consumer.conninfo.transport.driver_type == "redis"
    recover, close = consumer.on_connection_error_after_connected, consumer.on_close

    def on_connection_lost(error: Exception) -> None:
        if is_redis:
            # kombu unlinks the transport from its settings, and then crashes the worker as it uses them to
            # restore or acknowledge messages.
            consumer.connection._do_close_transport = lambda: None
        for request in filter(is_job, state.reserved_requests - state.active_requests):
            _keep_if_handed_over(request)
        recover(error)

    def on_close() -> None:
        running = list(filter(None, map(_result_in_child, state.active_requests)))
        close()
        for task in running:
            if not task.ready():
                _remind_pool(consumer.pool._pool, task)

    consumer.on_connection_error_after_connected, consumer.on_close = on_connection_lost, on_close
    if is_redis:  # Celery would exit when Redis is full or has become a replica.
        consumer.connection_errors += (ResponseError,)


def _remind_pool(pool: AsynPool, task: ApplyResult) -> None:
    """Before Celery 5.7, prefork forgets that a task is running.

    It would line other tasks up behind it, drop its time limits, and on 5.5 never hear of its end.
    """
    pool._cache[task._job] = task
    pool._busy_workers.add(task._write_to.inqW_fd)
    if task._time_accepted and task._job not in pool._tref_for_id:
        spent = time.monotonic() - task._time_accepted
        soft, hard = (limit and limit - spent for limit in (task._soft_timeout, task._timeout))
        pool.on_timeout_set(task, soft if soft and soft > 0 else None, hard)


def _result_in_child(request: Request) -> Any:
    """Return the pool's record of a request that it has written to a child process, or None."""
    result = request._apply_result and request._apply_result()
    return result if getattr(result, "_write_to", None) else None


def _keep_if_handed_over(request: Request) -> None:
    """Prefork forgets a task that a child has not confirmed yet, though the child goes on to run it."""
    if result := _result_in_child(request):
        result._accepted = True
        result._worker_pid = request.worker_pid = result._write_to.pid
        state.active_requests.add(request)
