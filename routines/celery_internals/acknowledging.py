"""Gathers a busy worker's acknowledgements to a Redis broker, each of which would hold up its main process.

It is only for messages that cannot run twice, as a killed worker's last ones are delivered again.
"""

import logging
import time
from collections.abc import Callable, Mapping
from typing import Any

from celery import Celery
from kombu.transport import redis, virtual

from routines.celery_internals.checks import require, require_use

_GATHER = 0.05  # Seconds.
_RAPID = 0.01  # An acknowledgement that comes later than this after the last goes at once.


def check(app: Celery) -> None:
    """Raise `MissingInternal` if a name used here is gone."""
    require(redis.QoS, "get", "pipe_or_acquire", "unacked_key", "unacked_index_key")
    require_use(virtual.Channel, "basic_ack", "qos", "ack")
    require_use(virtual.Channel, "close", "restore_unacked_once")


def gather_acks(consumer: Any, is_guarded: Callable[[Mapping[str, Any]], bool]) -> None:
    """Patch a consumer that has just connected. `is_guarded` is given a message's headers."""
    qos: Any = getattr(consumer.task_consumer.channel, "qos", None)
    if consumer.hub and type(qos) is redis.QoS:
        acks = _Acks(qos, consumer.hub, is_guarded)
        qos.ack, qos.restore_unacked_once = acks.add, acks.close


class _Acks:
    def __init__(self, qos: redis.QoS, hub: Any, is_guarded: Callable[[Mapping[str, Any]], bool]) -> None:
        self._qos = qos
        self._hub = hub
        self._is_guarded = is_guarded
        self._tags: list[str] = []
        self._last = float("-inf")

    def add(self, tag: str) -> None:
        previous, self._last = self._last, time.monotonic()
        if self._last - previous > _RAPID or not self._is_guarded(self._headers_of(tag)):
            redis.QoS.ack(self._qos, tag)
            return
        virtual.QoS.ack(self._qos, tag)  # This part frees its place among the prefetched.
        if not self._tags:
            self._hub.call_later(_GATHER, self._flush)
        self._tags.append(tag)

    def close(self, *args: Any, **kwargs: Any) -> None:
        self._flush()
        redis.QoS.restore_unacked_once(self._qos, *args, **kwargs)

    def _headers_of(self, tag: str) -> Mapping[str, Any]:
        try:
            return self._qos.get(tag).headers or {}
        except KeyError:  # The connection that it came by has closed.
            return {}

    def _flush(self) -> None:
        qos, tags, self._tags = self._qos, self._tags, []
        if not tags:
            return
        try:
            with qos.pipe_or_acquire() as pipe:
                pipe.zrem(qos.unacked_index_key, *tags).hdel(qos.unacked_key, *tags).execute()
        except Exception as error:  # As Celery does when it cannot acknowledge, go on.
            logging.getLogger("routines").warning(
                "%d messages were not acknowledged, and will be passed over if they come again: %r",
                len(tags),
                error,
            )
