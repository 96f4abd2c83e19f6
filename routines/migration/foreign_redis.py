"""A connection to the Redis that holds the broker's keys, or RedBeat's."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import redis

from routines.core import Core
from routines.errors import InvalidInput, StoreUnavailable
from routines.store.address import address_of


def has_redis_broker(core: Core) -> bool:
    return bool(core.app.connection_for_write().transport_cls in ("redis", "rediss", "sentinel"))


@contextmanager
def foreign_redis(core: Core, url: str | None = None) -> Iterator[Any]:
    """Yield a client for the URL or, without one, for the broker."""
    try:
        address = address_of(core.app, replace(core.settings, url=url, transport_options={}))
    except InvalidInput:
        raise InvalidInput("redbeat_url: must be a redis://, rediss:// or redis+socket:// URL") from None
    pool = address.make_pool()
    try:
        yield redis.Redis(connection_pool=pool)
    except (redis.RedisError, OSError) as error:
        raise StoreUnavailable(f"Redis at {address.name} is unavailable: {error}") from None
    finally:
        pool.disconnect()
