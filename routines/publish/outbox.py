"""A kombu producer that gathers its messages, and puts them on a Redis broker with one LPUSH a queue."""

import os
from binascii import b2a_base64
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import count
from typing import Any, NamedTuple

import orjson
from celery import Celery
from celery.signals import before_task_publish
from kombu import Producer, serialization
from kombu.transport import redis
from kombu.utils import json

_PER_COMMAND = 1000
_STOCK_HEADERS = 20  # Celery's nineteen and the library's one.
_DELIVERY_MODES = {None: 2, "persistent": 2, "transient": 1}
# The arguments of `publish` that do not become properties of the message as they are.
# They are listed, as Sentry replaces that method with one whose signature names none.
_PUBLISH_OPTIONS = frozenset(
    {"routing_key", "delivery_mode", "mandatory", "immediate", "priority", "content_type", "content_encoding"}
    | {"serializer", "headers", "compression", "exchange", "retry", "retry_policy", "declare", "expiration"}
    | {"timeout", "confirm_timeout"}
)
_encode_other = json.JSONEncoder().default


class Envelope(NamedTuple):
    queue: str
    priority: int
    serializer: str
    message: dict[str, Any]


class Outbox(Producer):  # type: ignore[misc]
    """What it cannot write exactly as kombu would, it leaves to kombu's own batch."""

    def __init__(self, app: Celery, timeout: float) -> None:
        options = dict(app.conf.broker_transport_options or {})
        # kombu's default is to wait for ever on a silent broker.
        patience = ("socket_timeout", "socket_connect_timeout", "read_timeout", "write_timeout")
        self._link = app.connection_for_write(transport_options=dict.fromkeys(patience, timeout) | options)
        try:
            self._link.ensure_connection(max_retries=0)
            super().__init__(self._link.default_channel, auto_declare=False)
        except BaseException:
            self.discard()
            raise
        self.last_queue: str | None = None
        self.last_envelope: Envelope | None = None
        self._is_redis = isinstance(self.channel, redis.Channel)
        self._lists: dict[tuple[str, int], list[bytes]] = defaultdict(list)
        self._tags = map(f"{os.urandom(12).hex()}-{{}}".format, count())

    def publish(self, body: Any, **given: Any) -> Any:
        get = given.get
        declare = get("declare")
        if "task" in (get("headers") or ()):
            self.last_queue = declare[0].name if declare else get("routing_key")
            is_simple = get("exchange") == "" and not get("compression") and "content_type" not in given
            if self._is_redis and is_simple and not (declare and declare[0].expires):
                return self._gather(body, given)
        # Waiting for the broker is the watchdog's business, not the sender's.
        return super().publish(body, **given | {"retry": False})

    @contextmanager
    def sending(self) -> Iterator[None]:
        """All that is published within the block has reached the broker when it ends."""
        self._lists.clear()
        with self.batch():
            yield
        if self._lists:
            with self.channel.conn_or_acquire() as client, client.pipeline(transaction=False) as pipe:
                for (queue, priority), messages in self._lists.items():
                    key = self.channel._q_for_pri(queue, priority)
                    for start in range(0, len(messages), _PER_COMMAND):
                        pipe.lpush(key, *messages[start : start + _PER_COMMAND])
                pipe.execute()

    def depth(self, queue: str) -> int:
        """Return the number of messages that wait in a queue, over all its priorities."""
        if self._is_redis:
            return int(self.channel._size(queue))
        with self._link.channel() as channel:  # The broker closes it if the queue does not exist.
            try:
                return int(channel.queue_declare(queue, passive=True).message_count)
            except self._link.channel_errors:
                return 0

    def discard(self) -> None:
        """Drop the connection without a farewell, which a silent broker would not answer."""
        self._link.collect(socket_timeout=0.5)

    def repeat(self, model: Envelope, id: str, body: Any, headers: dict[str, Any]) -> None:
        """Gather a message that is like an earlier one, but for its id, its body and these headers."""
        self.last_queue = model.queue
        model.message["headers"].update(headers, id=id, root_id=id)
        model.message["properties"]["correlation_id"] = id
        self._seal(model, body, is_watched=False)

    def _gather(self, body: Any, given: dict[str, Any]) -> None:
        queue, priority = given["routing_key"], given.get("priority") or 0
        properties = {name: given[name] for name in given.keys() - _PUBLISH_OPTIONS}
        mode = given.get("delivery_mode")
        properties["delivery_mode"] = _DELIVERY_MODES.get(mode, mode)
        if (expiration := given.get("expiration")) is not None:
            properties["expiration"] = str(int(expiration * 1000))
        properties["delivery_info"] = {"exchange": "", "routing_key": queue}
        properties["priority"] = priority
        properties["body_encoding"] = "base64"
        message = {"headers": given["headers"], "properties": properties}
        self.last_envelope = Envelope(queue, min(max(int(priority), 0), 9), given["serializer"], message)
        self._seal(self.last_envelope, body, is_watched=bool(before_task_publish.receivers))

    def _seal(self, envelope: Envelope, body: Any, *, is_watched: bool) -> None:
        queue, priority, serializer, message = envelope
        message["content-type"], message["content-encoding"], data = serialization.dumps(body, serializer)
        message["body"] = b2a_base64(data.encode() if isinstance(data, str) else data, newline=False).decode()
        message["properties"]["delivery_tag"] = next(self._tags)
        # Only users' own headers can hold the types that kombu's JSON treats in its own way.
        is_stock = len(message["headers"]) <= _STOCK_HEADERS and not is_watched
        text = orjson.dumps(message, _encode_other) if is_stock else json.dumps(message).encode()
        self._lists[queue, priority].append(text)
