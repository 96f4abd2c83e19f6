"""Finds out whether anything has hooked the calls by which Celery sends a message."""

from collections.abc import Iterator
from types import FunctionType, MethodType
from typing import Any

from celery import Celery, signals
from kombu import Producer

from routines.celery_internals.publishing import converts_arguments
from routines.publish.routing import has_static_routes

STOCK = ("celery.", "kombu.")
STOCK_OR_SENTRY = (*STOCK, "sentry_sdk.")
PUBLISH_SIGNALS = (signals.before_task_publish, signals.after_task_publish, signals.task_sent)


def is_from(packages: tuple[str, ...], *methods: Any) -> bool:
    """Say whether each is these packages' own code. A wrapper can borrow a name, but not its globals."""
    return all(
        type(function) is FunctionType and function.__globals__["__name__"].startswith(packages)
        for method in methods
        for function in _layers(method)
    )


def runs_only(packages: tuple[str, ...], app: Celery, task: Any, producer: Producer) -> bool:
    """Say whether sending the task runs no code but these packages'. The task is None if the app lacks it."""
    return (
        makes_message_with(packages, app, task)
        and is_from(packages, app.amqp.router.route, Producer.publish, producer.channel.basic_publish)
        and has_static_routes(app)
        and not app.conf.task_always_eager
    )


def makes_message_with(packages: tuple[str, ...], app: Celery, task: Any) -> bool:
    """Say whether only these packages' code decides what the task's message holds."""
    amqp = app.amqp
    calls = [app.send_task, app.backend.on_task_call, amqp.create_task_message, amqp.send_task_message]
    if task is not None:
        calls += task.apply_async, task.shadow_name
    return (
        is_from(packages, *calls)
        and not any(signal.receivers for signal in PUBLISH_SIGNALS)
        and not converts_arguments(task)
    )


def _layers(method: Any) -> Iterator[Any]:
    function = method.__func__ if type(method) is MethodType else method
    yield function
    if type(function) is FunctionType and hasattr(function, "__wrapped__"):
        yield from _layers(function.__wrapped__)
