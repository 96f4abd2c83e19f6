"""Has an enqueued task's own `apply_async` make its message where it is enqueued, without sending it.

A base class or a tracer reads the caller's context, which is gone by the time that the job is sent. So what
they add to the message is stored with the job. With nothing hooked there is nothing to learn.
"""

from typing import Any

from celery import Celery
from kombu import Producer, Queue

from routines.model.calls import Call
from routines.model.checks import from_json, stored_json
from routines.model.names import HEADER
from routines.publish.hooks import STOCK, makes_message_with

# Celery makes these anew as the job is sent.
_REMADE = {"lang", "task", "id", "eta", "expires", "retries", "argsrepr", "kwargsrepr", "origin", HEADER}
_PROPERTIES = ("priority", "app_id", "message_id", "type", "user_id")  # AMQP's, which a receiver may set.


class _Draft(Producer):  # type: ignore[misc]
    """Keeps a task's message, and drops its task-sent event. It never connects."""

    body: Any = None
    given: dict[str, Any]

    def publish(self, body: Any, **given: Any) -> None:
        if self.body is None and "task" in (given.get("headers") or ()):
            self.body, self.given = body, given

    def maybe_declare(self, *_: Any, **__: Any) -> None:
        pass


def is_drafted(app: Celery, name: str) -> bool:
    """Say whether this task's message depends on who enqueues it."""
    is_bare = makes_message_with(STOCK, app, app.tasks.get(name)) and not app.current_worker_task
    return not (is_bare or app.conf.task_always_eager)


def drafted(app: Celery, name: str, id: str, call: Call, routed_to: str) -> Call:
    """Return the call as the application's hooks leave it. It raises what they do."""
    args, kwargs = from_json(call.args or "[]"), from_json(call.kwargs or "{}")
    options = from_json(call.options or "{}")
    draft = _Draft(app.producer_pool.connections.connection, auto_declare=False)
    given = {**options, "task_id": id, "producer": draft, "add_to_parent": False}
    if task := app.tasks.get(name):
        task.apply_async(args, kwargs, **given)
    else:
        app.send_task(name, args, kwargs, **given)
    if draft.body is None:  # It puts its sending off, and so is asked again when the job is sent.
        return call

    args, kwargs, canvas = draft.body
    queue = next((each.name for each in draft.given.get("declare") or () if isinstance(each, Queue)), None)
    chosen = {
        "queue": queue if queue != routed_to else None,  # The router is asked again, as it may change.
        **{name: draft.given.get(name) for name in _PROPERTIES},
        "expires": draft.given.get("expiration"),
        "link": canvas.get("callbacks"),
        "link_error": canvas.get("errbacks"),
    }
    options |= {option: value for option, value in chosen.items() if value}
    stock = app.amqp.as_task_v2(id, name).headers
    headers = {
        header: value
        for header, value in draft.given["headers"].items()
        if header not in _REMADE and (header not in stock or (value and value not in (id, [None, None])))
    }
    return Call(
        stored_json("args", args) if args else "",
        stored_json("kwargs", kwargs) if kwargs else "",
        stored_json("options", options, sort=True) if options else "",
        stored_json("headers", headers),
    )
