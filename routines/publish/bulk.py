"""The one shortcut past Celery: on Redis, copying a batch's earlier message with a new id and arguments.

It proves itself anew for each task in each batch. Nothing may be hooked, and from the first message
that Celery made it must be able to make the second. Otherwise Celery makes them all.
"""

import json
from binascii import b2a_base64
from collections.abc import Sequence
from typing import Any, NamedTuple

import orjson
from celery import Celery
from celery.utils.saferepr import saferepr
from kombu import serialization

from routines.celery_internals.publishing import Write, argument_check
from routines.model.names import HEADER
from routines.publish.hooks import STOCK, runs_only
from routines.publish.outbox import Outbox

_SAMPLES = 2
NAME_HEADER = "periodic_task_name"


class Call(NamedTuple):
    """What differs between the messages of one task with one set of options."""

    id: str
    args: Sequence[Any]
    kwargs: dict[str, Any]
    header: list[str]
    name: str | None = None  # For `NAME_HEADER`.


class BulkWriter:
    """Writes one batch's messages for one task and set of options, once `learn` has seen two of Celery's."""

    def __init__(self, app: Celery, outbox: Outbox, name: str) -> None:
        self._app = app
        self._outbox = outbox
        self._task = app.tasks.get(name)
        self._samples: list[tuple[Call, Write]] = []
        self._is_proved: bool | None = None if outbox.buffer else False
        self._held = self._published = 0

    def write(self, call: Call) -> bool:
        """Return whether the message was written. If not, send it by Celery, and then call `learn`."""
        if self._is_proved is None and len(self._samples) == _SAMPLES:
            self._is_proved = runs_only(STOCK, self._app, self._task, self._outbox) and self._prove()
        if not (buffer := self._outbox.buffer):
            return False
        if self._is_proved and (text := self._copy(call, buffer.next_tag())):
            buffer.lpush(self._key, text)
            self._outbox.delivery = self._delivery
            return True
        self._held, self._published = len(buffer.writes), self._outbox.published
        return False

    def learn(self, call: Call) -> None:
        """Take what Celery has just written for the call as a sample."""
        outbox = self._outbox
        if self._is_proved is None and outbox.buffer:
            match outbox.buffer.writes[self._held :]:
                # A copy would lack whatever else was published, such as a task-sent event.
                case [Write("lpush") as write] if outbox.delivery and outbox.published == self._published + 1:
                    self._samples.append((call, write))
                    self._delivery = outbox.delivery
                    self._body, self._serializer = outbox.last_body, outbox.last_serializer
                case _:
                    self._is_proved = False

    def _prove(self) -> bool:
        (first_call, first), (second_call, second) = self._samples
        self._key, self._model, wanted = first.key, json.loads(first.text), json.loads(second.text)
        self._is_root = self._model["headers"]["root_id"] == first_call.id
        self._check_arguments = argument_check(self._task)
        self._levels = self._app.conf.get("task_repr_maxlevels", 3)
        self._sizes = self._app.amqp.argsrepr_maxsize, self._app.amqp.kwargsrepr_maxsize
        text = self._copy(second_call, wanted["properties"]["delivery_tag"])
        return first.key == second.key and text is not None and json.loads(text) == wanted

    def _copy(self, call: Call, tag: str) -> bytes | None:
        id, args, kwargs, header, name = call
        if self._check_arguments:
            self._check_arguments(*args, **kwargs)
        message, args = self._model, args or ()
        headers, properties = message["headers"], message["properties"]
        headers["id"] = properties["correlation_id"] = id
        if self._is_root:
            headers["root_id"] = id
        headers[HEADER] = header
        if name:
            headers[NAME_HEADER] = name
        headers["argsrepr"] = saferepr(args, self._sizes[0], self._levels) if args else "()"
        headers["kwargsrepr"] = saferepr(kwargs, self._sizes[1], self._levels) if kwargs else "{}"
        properties["delivery_tag"] = tag
        data = serialization.dumps((args, kwargs, self._body[2]), self._serializer)[2]
        message["body"] = b2a_base64(data.encode() if isinstance(data, str) else data, newline=False).decode()
        try:
            return orjson.dumps(message)
        except orjson.JSONEncodeError:  # A header holds a huge number, or half a surrogate pair.
            return None
