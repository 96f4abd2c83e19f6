"""Keeps a worker alive, and its running tasks listed, when it loses its broker."""

from collections.abc import Callable
from typing import Any

from billiard.pool import ApplyResult
from celery import Celery
from celery.worker import state
from celery.worker.request import Request
from kombu import Connection
from redis.exceptions import ResponseError

from routines.celery_internals.checks import exit_if_missing, require, require_use


def check(app: Celery) -> None:
    require(Connection, "_do_close_transport")
    require(Request, "_apply_result", "worker_pid")
    require(ApplyResult, "_write_to")
    require_use(ApplyResult, "__init__", "_accepted", "_worker_pid")
    require(state, "reserved_requests", "active_requests")


def survive_connection_loss(consumer: Any, is_job: Callable[[Request], object]) -> None:
    """Patch a consumer that has not yet connected."""
    # Checked here: importing the class earlier would hide from it a tracer that Sentry installs later.
    with exit_if_missing():
        require(consumer, "connection_errors", "on_connection_error_after_connected")
    is_redis = consumer.conninfo.transport.driver_type == "redis"
    recover = consumer.on_connection_error_after_connected

    def on_connection_lost(error: Exception) -> None:
        if is_redis:
            # kombu unlinks the transport from its settings, and then crashes the worker as it uses them to
            # restore or acknowledge messages.
            consumer.connection._do_close_transport = lambda: None
        for request in filter(is_job, state.reserved_requests - state.active_requests):
            _keep_if_handed_over(request)
        recover(error)

    consumer.on_connection_error_after_connected = on_connection_lost
    if is_redis:  # Celery would exit when Redis is full or has become a replica.
        consumer.connection_errors += (ResponseError,)


def _keep_if_handed_over(request: Request) -> None:
    """Prefork forgets a task that a child has not confirmed yet, though the child goes on to run it."""
    result = request._apply_result and request._apply_result()
    if child := getattr(result, "_write_to", None):
        result._accepted = True
        result._worker_pid = request.worker_pid = child.pid
        state.active_requests.add(request)
