"""A connection to the Redis that holds the broker's keys, or RedBeat's."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Any

import redis

from routines.definitions.catalog import Catalog
from routines.errors import InvalidInput, StoreUnavailable
from routines.store.address import address_of, client_options


def has_redis_broker(catalog: Catalog) -> bool:
    return bool(catalog.app.connection_for_write().transport_cls in ("redis", "rediss", "sentinel"))


def broker_redis(catalog: Catalog) -> AbstractContextManager[Any]:
    address = address_of(catalog.app, catalog.settings, of_broker=True)
    return _client(address.make_pool(), address.name)


def redbeat_redis(catalog: Catalog, url: str, tls: object) -> AbstractContextManager[Any]:
    """RedBeat's URL is redis-py's, which differs from Celery's in its schemes and options."""
    tls_options = tls if isinstance(tls, dict) and url.startswith("rediss:") else {}
    try:
        pool = redis.ConnectionPool.from_url(url, **client_options(catalog.settings), **tls_options)
        connection: Any = pool.make_connection()  # It checks the options, and does not connect.
    except (ValueError, TypeError, redis.RedisError):
        # Their messages may quote the URL, password included.
        raise InvalidInput(
            "redbeat_url: must be a redis://, rediss:// or unix:// URL, with only redis-py's options"
        ) from None
    return _client(pool, getattr(connection, "path", None) or f"{connection.host}:{connection.port}")


@contextmanager
def _client(pool: redis.ConnectionPool, name: str) -> Iterator[Any]:
    try:
        yield redis.Redis(connection_pool=pool)
    except (redis.RedisError, OSError) as error:
        raise StoreUnavailable(f"Redis at {name} is unavailable: {error}") from None
    finally:
        pool.disconnect()
