"""Keeps a worker alive, and its jobs' leases renewed, when it loses its broker."""

from collections.abc import Callable
from functools import partial
from typing import Any

from celery import bootsteps
from celery.worker import state
from redis.exceptions import ResponseError

from routines.model import names


class Reconnecting(bootsteps.Step):  # type: ignore[misc]
    """A step of the consumer, which is the earliest point at which its handling of errors can be changed."""

    def __init__(self, consumer: Any, **_: Any) -> None:
        if consumer.conninfo.transport.driver_type == "redis":
            # Celery would exit when Redis is full or has become a replica.
            consumer.connection_errors += (ResponseError,)
        recover = consumer.on_connection_error_after_connected
        consumer.on_connection_error_after_connected = partial(_on_connection_lost, consumer, recover)


def _on_connection_lost(consumer: Any, recover: Callable[[Exception], None], error: Exception) -> None:
    if consumer.conninfo.transport.driver_type == "redis":
        # kombu unlinks the transport from its settings, and then crashes the worker as it uses them to
        # restore or acknowledge messages.
        consumer.connection._do_close_transport = lambda: None
    for request in state.reserved_requests - state.active_requests:
        if names.HEADER in request.request_dict:
            _keep_if_handed_over(request)
    recover(error)


def _keep_if_handed_over(request: Any) -> None:
    """Prefork forgets a task that a child has not confirmed yet, though the child goes on to run it."""
    result = request._apply_result and request._apply_result()
    if child := getattr(result, "_write_to", None):
        result._accepted = True
        result._worker_pid = request.worker_pid = child.pid
        state.active_requests.add(request)
