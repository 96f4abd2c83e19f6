"""What sending needs of kombu's Redis channel, of result backends and of tasks."""

import os
from collections import defaultdict
from collections.abc import Callable
from contextlib import nullcontext
from itertools import count
from typing import Any, NamedTuple

from celery import Celery, Task
from celery.backends.base import BaseBackend
from kombu.transport import redis

from routines.celery_internals.checks import require, require_use

_PER_COMMAND = 1000
_READ_FOR_EACH_MESSAGE = (
    "task_always_eager",
    "task_send_sent_event",
    "task_repr_maxlevels",
    "task_default_queue",
    "broker_pool_acquire_timeout",
)


class Write(NamedTuple):
    """A message as kombu gave it to Redis: `command` is "lpush" or "publish"."""

    command: str
    key: str
    text: str | bytes


class BufferedClient:
    """Stands in for the client of a kombu Redis channel, and holds its messages back until `flush`.

    Celery and kombu still make every byte. kombu's own batches need 5.7, and cost a command a message.
    """

    def __init__(self, channel: redis.Channel) -> None:
        with channel.conn_or_acquire() as client:
            self._client = client
        self.writes: list[Write] = []
        self._bindings: dict[str, Any] = {}
        # A tag has only to be unique, and a UUID for each costs a fortieth of a message.
        self.next_tag: Callable[[], str] = map(f"{os.urandom(12).hex()}-{{}}".format, count()).__next__
        channel.conn_or_acquire = lambda client=None: nullcontext(client or self)
        channel._next_delivery_tag = self.next_tag

    def __getattr__(self, name: str) -> Any:
        self._bindings.clear()  # The command may add one.
        return getattr(self._client, name)

    def lpush(self, key: str, text: str | bytes) -> None:
        """Hold a message for a queue."""
        self.writes.append(Write("lpush", key, text))

    def publish(self, topic: str, text: str) -> None:
        """Hold a message for a fanout exchange."""
        self.writes.append(Write("publish", topic, text))

    def smembers(self, key: str) -> Any:
        """Return an exchange's bindings, asking Redis once a batch."""
        if key not in self._bindings:
            self._bindings[key] = self._client.smembers(key)
        return self._bindings[key]

    def flush(self) -> None:
        """Send what is held in one round trip, queues first. Raises redis-py's errors."""
        writes, self.writes, self._bindings = self.writes, [], {}
        queues = defaultdict(list)
        for command, key, text in writes:
            if command == "lpush":
                queues[key].append(text)
        with self._client.pipeline(transaction=False) as pipe:
            for key, texts in queues.items():
                for start in range(0, len(texts), _PER_COMMAND):
                    pipe.lpush(key, *texts[start : start + _PER_COMMAND])
            for command, key, text in writes:
                if command == "publish":
                    pipe.publish(key, text)
            pipe.execute()


class SendingSettings:
    """The settings that Celery would search all its layers of configuration for with each message."""

    def __init__(self, app: Celery) -> None:
        self._conf = app.conf
        self._names: list[str] = []

    def keep_at_hand(self, is_so: bool) -> None:
        """While they are kept at hand, a change to them goes unseen."""
        conf = self._conf
        if is_so and not self._names:
            self._names = [name for name in _READ_FOR_EACH_MESSAGE if hasattr(conf, name)]
            vars(conf).update({name: getattr(conf, name) for name in self._names})
        while not is_so and self._names:
            vars(conf).pop(self._names.pop(), None)


def stop_subscribing_to_results(app: Celery) -> None:
    """Keep a Redis result backend from subscribing to each task's result, which a beat would never read."""
    if type(app.backend).on_task_call.__module__ == "celery.backends.redis":
        app.backend.on_task_call = BaseBackend.on_task_call.__get__(app.backend)


def argument_check(task: Task | None) -> Callable[..., object] | None:
    """Return the function with which `apply_async` checks a call against the task's signature."""
    return task.__header__ if task and task.typing else None


def converts_arguments(task: Task | None) -> bool:
    """Say whether `apply_async` rewrites the task's arguments, as Celery 5.7 does for pydantic."""
    return bool(getattr(task, "_dump_pydantic_arguments", None))


def check(app: Celery) -> None:
    """Raise `MissingInternal` if a name used here is gone."""
    require_use(redis.Channel, "_put", "conn_or_acquire", "lpush")
    require_use(redis.Channel, "_put_fanout", "conn_or_acquire", "publish")
    require(redis.Channel, "_next_delivery_tag")
    require(app.tasks["celery.backend_cleanup"], "__header__")
    require(BaseBackend, "on_task_call")
