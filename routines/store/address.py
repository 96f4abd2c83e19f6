"""Where the store is: the broker's Redis or `routines_url`, in any form that Celery accepts for a broker."""

from collections.abc import Callable
from typing import Any, NamedTuple
from urllib.parse import parse_qs, unquote, urlsplit

import redis
from celery import Celery
from kombu import Connection
from redis.backoff import NoBackoff
from redis.retry import Retry
from redis.sentinel import Sentinel

from routines.errors import InvalidInput
from routines.model.settings import Settings

_REDIS_TRANSPORTS = ("redis", "rediss", "sentinel")


class Address(NamedTuple):
    name: str  # Safe to print.
    namespace: str
    key_prefix: str
    make_pool: Callable[[], redis.ConnectionPool]


def address_of(app: Celery, settings: Settings, *, of_broker: bool = False) -> Address:
    url = None if of_broker else settings.url
    broker_prefix = (app.conf.broker_transport_options or {}).get("global_keyprefix", "")
    namespace = settings.namespace or broker_prefix + app.conf.task_default_queue
    try:
        server = _server(app, url, settings)
        options, name = _options(server, settings)
    except InvalidInput:
        raise
    except (ValueError, KeyError, TypeError) as error:
        # Their messages quote the URL, password included.
        whose = "routines_url" if url else "broker_url"
        hint = "; it has an option that Celery does not take" if isinstance(error, TypeError) else ""
        raise InvalidInput(f"{whose}: not a Redis URL such as redis://host:6379/0{hint}") from None

    def make_pool() -> redis.ConnectionPool:
        if server.transport_cls == "sentinel":
            return _sentinel_pool(server, options)
        return redis.ConnectionPool(**options)

    return Address(name, namespace, f"{broker_prefix}routines:{{{namespace}}}:", make_pool)


def verify_certificates(url: str) -> str:
    """Make a rediss:// URL check the server's certificate unless it says otherwise. kombu would trust any."""
    if url.startswith("rediss:") and "ssl_cert_reqs=" not in url:
        return f"{url}{'&' if '?' in url else '?'}ssl_cert_reqs=required"
    return url


def _server(app: Celery, url: str | None, settings: Settings) -> Connection:
    if url:
        server = Connection(verify_certificates(url), transport_options=dict(settings.transport_options))
    else:
        server = app.connection_for_write()
    if server.transport_cls not in _REDIS_TRANSPORTS:
        problem = "must start with redis://, rediss://, redis+socket:// or sentinel://"
        raise InvalidInput(f"routines_url: {problem if url else 'is required when the broker is not Redis'}")
    if server.transport_cls == "sentinel" and "master_name" not in server.transport_options:
        raise InvalidInput("master_name: Sentinel needs this transport option")
    return server


def client_options(settings: Settings) -> dict[str, Any]:
    """How to talk to any Redis, wherever it is."""
    return {
        "socket_timeout": settings.socket_timeout / 1000,
        "socket_connect_timeout": settings.socket_timeout / 1000,
        "retry": Retry(NoBackoff(), 0),  # Callers know which of their scripts may safely run again.
        "decode_responses": True,
        "encoding_errors": "replace",
        "protocol": 2,
    }


def _options(server: Connection, settings: Settings) -> tuple[dict[str, Any], str]:
    options = client_options(settings)
    options.update(username=server.userid, password=server.password, max_connections=10_000)
    database = server.virtual_host
    host = server.hostname or "127.0.0.1"
    if "://" in host:
        url = urlsplit(host)
        name = unquote(url.path)
        database = parse_qs(url.query).get("virtual_host", [database])[0]
        options.update(connection_class=redis.UnixDomainSocketConnection, path=name)
        options.update(
            username=unquote(url.username or "") or None, password=unquote(url.password or "") or None
        )
    elif server.transport_cls == "sentinel":
        name = f"Sentinel master {server.transport_options['master_name']}"
    else:
        name = f"{host}:{server.port or 6379}"
        options.update(host=host, port=server.port or 6379)
    if server.ssl:
        options.update(server.ssl if isinstance(server.ssl, dict) else {})
        options.update({"ssl": True} if "Sentinel" in name else {"connection_class": redis.SSLConnection})
    options["db"] = int(str(database or "").strip("/") or 0)
    return options, name


def _sentinel_pool(server: Connection, options: dict[str, Any]) -> redis.ConnectionPool:
    urls = [urlsplit(url) for url in server.alt]
    hosts = [(url.hostname, url.port or 26379) for url in urls] or [(server.hostname, server.port or 26379)]
    given = server.transport_options
    patience = {name: options[name] for name in ("socket_timeout", "socket_connect_timeout", "retry")}
    sentinel: Any = Sentinel(
        hosts,
        min_other_sentinels=given.get("min_other_sentinels", 0),
        sentinel_kwargs={**patience, **(given.get("sentinel_kwargs") or {})},
        **options,
    )
    pool: redis.ConnectionPool = sentinel.master_for(given["master_name"]).connection_pool
    return pool
