"""Tells routines' monitors of their runs, from threads beside a beat's ticks."""

import time
import zlib
from functools import cache, partial
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

from routines.callbacks import Callbacks
from routines.errors import InvalidInput
from routines.integrations.sentry_crons import CheckIns
from routines.schedule.monitors import check_host, host_of
from routines.store import Store
from routines.store.pings import Ping

if TYPE_CHECKING:
    import httpx

_MOST_AT_ONCE = 500
_THREADS_A_HOST = 4
_TIMEOUT = 5
_DELAYS = (0, 1, 5)
_HANGS_AFTER = 60
_SUFFIXES = {"start": "/start", "success": "", "fail": "/fail"}


class Pinger:
    def __init__(self, store: Store, callbacks: Callbacks, beat_id: str) -> None:
        self._store = store
        self._callbacks = callbacks
        self._beat_id = beat_id
        self._check_ins = CheckIns(store.settings.stall_after)

    def send_waiting(self) -> None:
        pings = self._store.pings.take(self._beat_id, _MOST_AT_ONCE)
        entries = self._store.timers.entries([ping["routine"] for ping in pings])
        for ping in pings:
            if not (entry := entries.get(ping["routine"])):
                continue
            if entry.definition.policy.sentry_monitor:
                check_in = partial(self._check_ins.send, entry.definition, ping)
                self._callbacks.submit("Checking in with Sentry", check_in)
            if url := entry.definition.policy.ping_url:
                # A routine keeps to one thread, so that its pings arrive in order.
                thread = zlib.crc32(ping["routine"].encode()) % _THREADS_A_HOST + 1
                name = f"Pinging {host_of(url)} (thread {thread})"
                self._callbacks.submit(name, partial(self._send, url, ping), timeout=_HANGS_AFTER)

    def _send(self, url: str, ping: Ping) -> None:
        """Raises only `InvalidInput`, which is logged with no traceback for Sentry to find the URL in."""
        check_host(url, self._store.settings.ping_hosts)  # An import, or other settings, may have stored it.
        parts = urlsplit(url)
        path = parts.path.rstrip("/") + suffix if (suffix := _SUFFIXES[ping["status"]]) else parts.path
        query = "&".join(filter(None, (parts.query, f"rid={ping['job']}")))
        target = parts._replace(path=path, query=query, fragment="").geturl()
        for delay in _DELAYS:
            time.sleep(delay)
            try:
                status = _get(target)
            except Exception as error:
                problem = type(error).__name__
                continue
            if 200 <= status < 300:
                return
            problem = f"status {status}"
            if status < 500 and status != 429:
                break
        raise InvalidInput(f"the {ping['status']} ping of {ping['routine']} was not delivered: {problem}")


def _get(url: str) -> int:
    """Return the reply's status. Unlike a client, a transport neither follows redirects nor logs the URL."""
    import httpx  # Most beats never need it.

    headers = {"User-Agent": "celery-routines"}  # Firewalls refuse a request that has none.
    request = httpx.Request(
        "GET", url, headers=headers, extensions={"timeout": httpx.Timeout(_TIMEOUT).as_dict()}
    )
    reply = _transport(request.url.scheme, request.url.host).handle_request(request)
    reply.close()
    return reply.status_code


@cache
def _transport(scheme: str, host: str) -> "httpx.HTTPTransport":
    from urllib.request import getproxies, proxy_bypass

    import httpx

    return httpx.HTTPTransport(proxy=None if proxy_bypass(host) else getproxies().get(scheme))
