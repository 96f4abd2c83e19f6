"""Where the store is: the broker's Redis or `routines_url`, in any form that Celery accepts for a broker."""

import re
import ssl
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
from routines.store.cluster import Host, cluster_pool
from routines.store.credentials import NamedProvider, split_provider

_REDIS_TRANSPORTS = ("redis", "rediss", "sentinel")
_CLUSTER = re.compile(r"^(rediss?)\+cluster:")


class Address(NamedTuple):
    name: str  # Safe to print.
    namespace: str
    key_prefix: str
    make_pool: Callable[[], redis.ConnectionPool]


def address_of(app: Celery, settings: Settings, *, of_broker: bool = False) -> Address:
    url = None if of_broker else settings.url
    whose = "routines_url" if url else "broker_url"
    broker_prefix = (app.conf.broker_transport_options or {}).get("global_keyprefix", "")
    namespace = settings.namespace or broker_prefix + app.conf.task_default_queue
    key_prefix = f"{broker_prefix}routines:{{{namespace}}}:"
    is_cluster = bool(url and _CLUSTER.match(url))
    try:
        server, provider = _server(app, url, settings)
        options, name = _options(server, settings)
        hosts = _hosts(server)
    except InvalidInput:
        raise
    except (ValueError, KeyError, TypeError) as error:
        # Their messages quote the URL, password included.
        hint = "; it has an option that Celery does not take" if isinstance(error, TypeError) else ""
        raise InvalidInput(f"{whose}: not a Redis URL such as redis://host:6379/0{hint}") from None
    if provider:
        options.update(username=None, password=None, credential_provider=NamedProvider(whose, provider))
    if url and options.get("ssl_cert_reqs") == ssl.CERT_REQUIRED:
        options.setdefault("ssl_check_hostname", True)  # redis-py 5 takes a certificate made for any host.
    if is_cluster and options["db"]:
        raise InvalidInput("routines_url: a cluster has only database 0")

    def make_pool() -> redis.ConnectionPool:
        if server.transport_cls == "sentinel":
            return _sentinel_pool(hosts, server.transport_options, options)
        if is_cluster:
            return cluster_pool(hosts, key_prefix, options)
        if "path" in options:
            return redis.ConnectionPool(**options)
        return redis.ConnectionPool(host=hosts[0][0], port=hosts[0][1], **options)

    return Address(f"cluster {name}" if is_cluster else name, namespace, key_prefix, make_pool)


def verify_certificates(url: str) -> str:
    """Return a `rediss://` URL with `ssl_cert_reqs=required` added, unless it sets that option.

    kombu would trust any certificate. Other URLs come back as they are.
    """
    if url.startswith("rediss:") and "ssl_cert_reqs=" not in url:
        return f"{url}{'&' if '?' in url else '?'}ssl_cert_reqs=required"
    return url


def _server(app: Celery, url: str | None, settings: Settings) -> tuple[Connection, str | None]:
    """Return the URL as kombu reads it, and the name of its credential provider."""
    given = url or app.conf.broker_write_url or ""
    parts = [split_provider(part) for part in (given.split(";") if isinstance(given, str) else given)]
    urls = [part for part, _ in parts]
    if url:
        urls = [verify_certificates(_CLUSTER.sub(r"\1:", part)) for part in urls]
        server = Connection(";".join(urls), transport_options=dict(settings.transport_options))
    else:
        server = app.connection_for_write(";".join(urls))
    if server.transport_cls not in _REDIS_TRANSPORTS:
        problem = "must start with redis://, rediss://, redis+socket://, redis+cluster:// or sentinel://"
        raise InvalidInput(f"routines_url: {problem if url else 'is required when the broker is not Redis'}")
    if server.transport_cls == "sentinel" and "master_name" not in server.transport_options:
        raise InvalidInput("master_name: Sentinel needs this transport option")
    return server, next((provider for _, provider in parts if provider), None)


def _hosts(server: Connection) -> list[Host]:
    usual = 26379 if server.transport_cls == "sentinel" else 6379
    found = [(url.hostname, url.port) for url in map(urlsplit, server.alt)] or [
        (server.hostname, server.port)
    ]
    return [(host or "127.0.0.1", port or usual) for host, port in found]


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
    if server.ssl:
        options.update(server.ssl if isinstance(server.ssl, dict) else {})
        options.update({"ssl": True} if "Sentinel" in name else {"connection_class": redis.SSLConnection})
    options["db"] = int(str(database or "").strip("/") or 0)
    return options, name


def _sentinel_pool(hosts: list[Host], given: dict[str, Any], options: dict[str, Any]) -> redis.ConnectionPool:
    timeouts = {name: options[name] for name in ("socket_timeout", "socket_connect_timeout", "retry")}
    sentinel: Any = Sentinel(
        hosts,
        min_other_sentinels=given.get("min_other_sentinels", 0),
        sentinel_kwargs={**timeouts, **(given.get("sentinel_kwargs") or {})},
        **options,
    )
    pool: redis.ConnectionPool = sentinel.master_for(given["master_name"]).connection_pool
    return pool
