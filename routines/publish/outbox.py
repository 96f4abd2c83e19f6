"""A kombu producer that sends in batches on its own connection, and notes where each job went."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

from celery import Celery
from celery.utils.time import maybe_iso8601, maybe_make_aware
from kombu import Exchange, Producer, Queue
from kombu.exceptions import ChannelError
from kombu.transport import redis
from kombu.transport.virtual.exchange import TopicExchange

from routines.celery_internals.publishing import BufferedClient, SendingSettings
from routines.errors import InvalidInput
from routines.model.batches import batched
from routines.model.names import BROADCAST_HEADER, HEADER

_TIMEOUTS = {
    "redis": ("socket_timeout", "socket_connect_timeout"),
    "amqp": ("read_timeout", "write_timeout"),
}
SENTRY_SWITCH = "sentry-propagate-traces"  # If this header is false, `send_task` makes no span.
_BURST = 20  # Jobs. The task-sent events of so many are gathered.
_EVENTS_TOGETHER = 250
_DELAY_BITS = 28  # RabbitMQ's delayed delivery puts these before the routing key.


class Delivery(NamedTuple):
    """How a message was sent. `expires` and `eta` are in milliseconds from then."""

    queue: str
    priority: bool = False
    expires: int | None = None
    eta: int | None = None
    broadcast: bool = False


class Outbox(Producer):  # type: ignore[misc]
    """Connects to the first of the app's brokers that answers, or raises kombu's `OperationalError`."""

    def __init__(self, app: Celery, timeout: float) -> None:
        self._app = app
        # kombu's default is to wait for ever on a silent broker.
        timeouts = dict.fromkeys(_TIMEOUTS.get(app.connection_for_write().transport.driver_type, ()), timeout)
        options = timeouts | dict(app.conf.broker_transport_options or {})
        self._link = link = app.connection_for_write(transport_options=options)
        try:
            # kombu moves to the next URL only on a retry.
            link.ensure_connection(max_retries=max(len(link.alt) - 1, 0), interval_start=0, interval_step=0)
            super().__init__(link.default_channel, auto_declare=False)
        except BaseException:
            self.discard()
            raise
        self.buffer = BufferedClient(self.channel) if isinstance(self.channel, redis.Channel) else None
        self.settings = SendingSettings(app)
        self.delivery: Delivery | None = None
        self.last_word: dict[str, Any] = {}  # Headers that outrank those of this process's tracers.
        self.published = 0  # Events too.
        self.last_body: Any = None
        self.last_serializer: str | None = None
        # It is kept, as a task's own `apply_async` or a scheduler may swallow it.
        self.broker_error: Exception | None = None
        self._broker_errors = (
            *link.connection_errors,
            *link.recoverable_connection_errors,
            *link.recoverable_channel_errors,
        )
        self._declared: set[Any] = set()
        self._sent_events: list[Any] | None = None  # Those that are being gathered.
        self._event_options: dict[str, Any] = {}

    def publish(self, body: Any, **given: Any) -> Any:
        """Publish as kombu does, but never retry: a job that is not sent waits in the store."""
        self.published += 1
        if HEADER in (given.get("headers") or ()):
            given["headers"].update(self.last_word)
            given["headers"].pop(SENTRY_SWITCH, None)  # Sentry would have, if this process had it.
            self.delivery = self._delivery_of(given)
            self.last_body, self.last_serializer = body, given.get("serializer")
            if self.delivery.broadcast:  # A worker may have the message before the store knows.
                given["headers"][BROADCAST_HEADER] = True
        elif self._sent_events is not None and _is_sent_event(body, given):
            self._sent_events.append(body)
            self._event_options = given
            return None
        given["retry"] = False
        try:
            return super().publish(body, **given)
        except self._broker_errors as error:
            if "WRONGTYPE" in str(error):  # The broker is sound, and other queues' jobs can go.
                raise InvalidInput(f"queue: Redis has a key of another type with its name: {error}") from None
            self.broker_error = error
            raise

    def maybe_declare(self, entity: Any, *args: Any, **kwargs: Any) -> None:
        """Ask kombu once a batch, as it copies the entity each time."""
        if entity not in self._declared:
            super().maybe_declare(entity, *args, **kwargs)
            self._declared.add(entity)

    @contextmanager
    def sending(self, jobs: int) -> Iterator[None]:
        """All that is published within the block has reached the broker when it ends without an error."""
        self._declared.clear()
        outer, self._sent_events = self._sent_events, [] if self.buffer and jobs >= _BURST else None
        try:
            yield
        finally:
            self.settings.keep_at_hand(False)
            events, self._sent_events = self._sent_events, outer
        # A list of events is one message, as Celery's workers send theirs.
        for some in batched(events or (), _EVENTS_TOGETHER):
            super().publish(some, **self._event_options | {"retry": False})
        if self.buffer:
            self.buffer.flush()

    def depth(self, queue: str) -> int:
        """Return the number of messages that wait in a queue, over all its priorities."""
        # On Redis a declaration writes nothing, and a passive one overlooks `global_keyprefix`.
        is_passive = self._link.transport.driver_type != "redis"
        with self._link.channel() as channel:  # The broker closes it if the queue does not exist.
            try:
                return int(channel.queue_declare(queue, passive=is_passive).message_count)
            except ChannelError:
                return 0

    def discard(self) -> None:
        """Drop the connection without a farewell, which a silent broker would not answer."""
        self._link.collect(socket_timeout=0.5)

    def _delivery_of(self, given: dict[str, Any]) -> Delivery:
        declared, exchange = given.get("declare") or (), given.get("exchange")
        queues = [each for each in declared if isinstance(each, Queue)]
        queue, is_broadcast = queues[0].name if queues else given.get("routing_key") or "", False
        if exchange:
            if not isinstance(exchange, Exchange):
                known = (
                    getattr(each, "exchange", each) for each in (*declared, *self._app.amqp.queues.values())
                )
                # One that no queue names may be a fanout, whose copies must not pass for duplicates.
                exchange = next((e for e in known if e and e.name == exchange), Exchange(exchange, "fanout"))
            if is_broadcast := exchange.type == "fanout":
                queue = exchange.name
            elif exchange.name.startswith("celery_delayed_"):
                queue = queue.split(".", _DELAY_BITS)[-1]
            else:
                is_broadcast = len(self._queues_bound(exchange, given.get("routing_key") or "")) > 1
        expires, eta = given.get("expiration"), given["headers"].get("eta")
        if eta:
            wait = maybe_make_aware(maybe_iso8601(eta)) - self._app.now()
            eta = max(round(wait.total_seconds() * 1000), 0)
        expires = None if expires is None else max(round(expires * 1000), 1)
        return Delivery(queue, bool(given.get("priority")), expires, eta, is_broadcast)

    def _queues_bound(self, exchange: Exchange, routing_key: str) -> set[str]:
        as_pattern = TopicExchange(None).key_to_pattern if exchange.type == "topic" else re.escape
        return {
            queue.name
            for queue in self._app.amqp.queues.values()
            for binding in queue.bindings or [queue]
            if binding.exchange
            and binding.exchange.name == exchange.name
            and re.fullmatch(as_pattern(binding.routing_key or ""), routing_key)
        }


def _is_sent_event(body: Any, given: dict[str, Any]) -> bool:
    """Another serializer than JSON could refuse one event, and with it the whole list."""
    is_event = given.get("routing_key") == "task.sent" and isinstance(body, dict)
    return is_event and body.get("type") == "task-sent" and given.get("serializer") == "json"
