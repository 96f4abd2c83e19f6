"""Where a routine's runs are reported. A ping URL is a secret, so no message here quotes one."""

import re
from urllib.parse import urlsplit

from routines.errors import InvalidInput

_URL = re.compile(r"https?://[!-~]{1,500}")
_HOST = re.compile(r"(?:[a-z0-9_.-]+|\[[0-9a-f:]+\])(?::[0-9]{1,5})?")
_SLUG = re.compile(r"[a-z0-9_-]{1,50}")


def ping_url(field: str, value: object) -> str:
    """Read a monitor's URL."""
    url = value.strip() if isinstance(value, str) else ""
    try:
        is_sound = _URL.fullmatch(url) and _HOST.fullmatch(host_of(url)) and urlsplit(url).port != 0
    except ValueError:
        is_sound = False
    if not is_sound:
        raise InvalidInput(
            f"{field}: must be an http:// or https:// URL of at most 500 ASCII characters, with no user name"
        )
    return url


def ping_hosts(field: str, value: object) -> tuple[str, ...]:
    """Read a list of hosts, or text that has commas between them."""
    given = value.split(",") if isinstance(value, str) else value
    if isinstance(given, list | tuple | set | frozenset):
        hosts = tuple(filter(None, (str(host).strip().lower() for host in given)))
        if all(map(_HOST.fullmatch, hosts)):
            return hosts
    raise InvalidInput(f"{field}: must be a list of hosts, such as 'hc-ping.com' or 'checks.internal:8000'")


def host_of(url: str) -> str:
    """Return a URL's host, with its port if it names one."""
    return urlsplit(url).netloc.lower()


def check_host(url: str, hosts: tuple[str, ...]) -> None:
    """Raise `InvalidInput` unless the URL's host is among them."""
    if (host := host_of(url)) not in hosts:
        raise InvalidInput(f"ping_url: its host is not allowed; add {host!r} to routines_ping_hosts")


def monitor_slug(field: str, value: object) -> str:
    """Read the slug of a monitor in Sentry."""
    if not (isinstance(value, str) and _SLUG.fullmatch(value)):
        raise InvalidInput(f"{field}: must be 1 to 50 small letters, digits, dashes and underscores")
    return value
