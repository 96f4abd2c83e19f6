"""Quicker twins of two functions that take a tenth of each message's time. Neither is a hook of any tracer.

Each gives what the stock one would, and leaves to it whatever it is not sure of.
"""

from contextlib import suppress
from typing import Any

import orjson
from celery import Celery
from celery.app import amqp
from celery.utils.saferepr import saferepr
from kombu.transport import redis
from kombu.utils import json

from routines.celery_internals.checks import require


def check(app: Celery) -> None:
    """Raise `MissingInternal` if a name used here is gone."""
    require(amqp, "saferepr")
    require(redis, "dumps")


def use_quick_encoders() -> None:
    """For a beat's process. One that the application has replaced stays."""
    if amqp.saferepr is saferepr:
        amqp.saferepr = short_repr
    if redis.dumps is json.dumps:
        redis.dumps = envelope_text


def short_repr(value: Any, maxlen: int | None = None, maxlevels: int | None = 3) -> str:
    """Return what Celery's `saferepr` would. For short, flat arguments Python's own text is the same."""
    if maxlen and maxlevels == 3 and type(value) in (list, tuple, dict):
        for item in (*value, *value.values()) if type(value) is dict else value:
            if type(item) is not int and type(item) is not str:
                break
        else:
            text = repr(value)
            if len(text) < maxlen // 2 and "\\" not in text and '"' not in text:
                return text
    return str(saferepr(value, maxlen, maxlevels))


def envelope_text(message: Any) -> str:
    """Return JSON that reads as kombu's would. kombu has forms of its own for dates, UUIDs and the like."""
    with suppress(orjson.JSONEncodeError):
        text = orjson.dumps(message)
        if orjson.loads(text) == message:
            return text.decode()
    return str(json.dumps(message))
