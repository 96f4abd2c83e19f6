"""Sending a task with its routing worked out once, where that gives the message that `apply_async` would."""

from collections.abc import Mapping, Sequence
from typing import Any

from celery import Celery, Task
from celery.app.amqp import AMQP
from celery.app.routes import MapRoute
from celery.signals import after_task_publish, before_task_publish, task_sent
from celery.utils.nodenames import anon_nodename
from celery.utils.saferepr import saferepr

from routines.model.names import HEADER
from routines.publish.outbox import Envelope, Outbox

_FIXED_OPTIONS = frozenset(
    {"queue", "priority", "routing_key", "exchange", "serializer", "compression", "headers", "shadow"}
    | {"expires", "time_limit", "soft_time_limit", "ignore_result"}
)
_NO_WORKFLOW = dict.fromkeys(("callbacks", "errbacks", "chain", "chord"))


class Route:
    """The way that one task goes with one set of options."""

    def __init__(self, app: Celery, name: str, options: Mapping[str, Any]) -> None:
        self._app = app
        self._name = name
        self._task = task = app.tasks.get(name)
        self._given = dict(options)
        self._headers = self._given.pop("headers", None) or {}
        merged = {**(task._get_exec_options() if task else {}), **self._given}
        expires = merged.get("expires")
        self.expires = round(expires * 1000) if isinstance(expires, int | float) else None
        self.acks_late = bool(task.acks_late if task else app.conf.task_acks_late)
        self.has_priority = bool(merged.get("priority"))
        self._is_fixed = _is_predictable(app, task, self._given) and (
            expires is None or (self.expires or 0) > 0
        )
        self._model: Envelope | None = None
        if self._is_fixed:
            self._prepare(merged)

    def send(
        self,
        outbox: Outbox,
        id: str,
        args: Sequence[Any],
        kwargs: dict[str, Any],
        headers: dict[str, Any],
        retries: int,
    ) -> None:
        headers = {**self._headers, **headers} if self._headers else headers
        if not self._is_fixed:
            headers = headers | {HEADER: [*headers[HEADER], id]}  # An override may choose another task id.
            options = {**self._given, "task_id": id, "producer": outbox, "headers": headers}
            options.update({"retries": retries} if retries else {})
            if self._task:
                self._task.apply_async(args, kwargs, **options)
            else:
                self._app.send_task(self._name, args, kwargs, **options)
            return
        if self._check_arguments:
            self._check_arguments(*args, **kwargs)
        varying = {
            "retries": retries,
            "argsrepr": self._show(args) if args else "()",
            "kwargsrepr": self._show(kwargs) if kwargs else "{}",
        }
        # With nobody listening, Celery would make the last message again but for these few fields.
        may_repeat = self._is_repeatable and not (
            before_task_publish.receivers or after_task_publish.receivers or task_sent.receivers
        )
        if may_repeat and self._model:
            outbox.repeat(self._model, id, (args or (), kwargs, _NO_WORKFLOW), varying | headers)
            return
        outbox.last_envelope = None
        message = self._make_message(id, self._name, args, kwargs, **varying, **self._message_options)
        self._publish(outbox, self._name, message, headers=headers, **self._options)
        self._model = outbox.last_envelope if may_repeat else None

    def _prepare(self, options: dict[str, Any]) -> None:
        app, task = self._app, self._task
        fields = {
            name: options.pop(name, None) for name in ("expires", "time_limit", "soft_time_limit", "shadow")
        }
        self._message_options = fields | {
            "ignore_result": options.pop("ignore_result", task.ignore_result if task else None),
            "reply_to": app.thread_oid,
            "create_sent_event": app.conf.task_send_sent_event,
            "origin": anon_nodename(),
        }
        self._options = app.amqp.router.route(options, self._name, (), {}, task)
        self.has_priority = bool(self._options.get("priority"))
        if fields["expires"] is not None:
            self._options["expiration"] = fields["expires"]
        is_timeless = fields["expires"] is None and not app.conf.task_send_sent_event
        self._is_repeatable = is_timeless and type(app.amqp) is AMQP
        self._check_arguments = task and task.typing and task.__header__
        self._make_message = app.amqp.create_task_message
        self._publish = app.amqp.send_task_message
        self._repr_limits = {"maxlen": app.amqp.argsrepr_maxsize, "maxlevels": app.conf.task_repr_maxlevels}

    def _show(self, value: Any) -> str:
        items = value.values() if isinstance(value, dict) else value
        for item in items:
            if not (type(item) is int or (type(item) is str and "'" not in item and "\\" not in item)):
                break
        else:
            # For short, flat values Celery's slow printer gives the same text as Python's.
            text = repr(value)
            if len(text) < 200 and "\\" not in text:
                return text
        return str(saferepr(value, **self._repr_limits))


def _is_predictable(app: Celery, task: Task | None, options: Mapping[str, Any]) -> bool:
    """Say whether nothing that the application added could treat one message differently from the next."""
    methods = [type(app).send_task, vars(app).get("send_task", type(app).send_task)]
    methods.append(type(app.backend).on_task_call)
    if task is not None:
        methods += [task.apply_async, task.shadow_name]
    # Tracing libraries wrap Celery's own methods, and keep their names.
    is_stock = all(m.__module__.startswith("celery.") and not hasattr(m, "__wrapped__") for m in methods)
    return (
        is_stock
        and options.keys() <= _FIXED_OPTIONS
        and all(type(router) is MapRoute for router in app.amqp.router.routes)
        and not getattr(task, "_dump_pydantic_arguments", None)
        and not app.conf.task_always_eager
        and app.conf.task_protocol == 2
    )
