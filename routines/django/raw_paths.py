"""Django decodes a path before it routes, but the web app must tell an id's slashes from the path's."""

from itertools import combinations
from typing import Any
from urllib.parse import quote, unquote

from starlette.applications import Starlette
from starlette.routing import Match

_MOST_PARTS = 20


def raw_path(request: Any, root: str, path: str, app: Starlette) -> bytes:
    """Return the path as it was sent."""
    sent = getattr(request, "scope", {}).get("raw_path") or b""
    uri = sent.decode("latin-1") or request.META.get("RAW_URI") or request.META.get("REQUEST_URI") or ""
    parts = uri.partition("?")[0].split("/")
    # A proxy may have added or removed a prefix.
    endings = ("/".join(parts[start:]) for start in range(1, min(len(parts), _MOST_PARTS)))
    own = next((ending for ending in endings if unquote(ending) == path), None)
    return f"{quote(root)}/{own or _routable(request.method, path, app)}".encode()


def _routable(method: str, path: str, app: Starlette) -> str:
    """`runserver` keeps no raw path. Join into one id the fewest parts that make it one of the app's."""
    parts = [quote(part, safe="") for part in path.split("/")]
    spans = sorted(combinations(range(min(len(parts), _MOST_PARTS) + 1), 2), key=lambda s: s[1] - s[0])
    for first, end in spans:
        joined = "/".join([*parts[:first], "%2F".join(parts[first:end]), *parts[end:]])
        scope = {"type": "http", "method": method, "path": f"/{joined}", "headers": []}
        if any(route.matches(scope)[0] is Match.FULL for route in app.routes):
            return joined
    return "/".join(parts)
