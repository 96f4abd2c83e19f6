"""Paths under any mount, and ids within them. An id may hold any printable character, even a slash."""

from typing import Annotated
from urllib.parse import quote, unquote, urlencode

from fastapi import Path
from pydantic import AfterValidator
from starlette.requests import Request
from starlette.types import Scope

Id = Annotated[str, Path(description="Percent-encoded."), AfterValidator(lambda text: unquote(text))]


def keep_slashes_in_ids(scope: Scope) -> Scope:
    """Servers decode %2F before routing. Encode it again, for `Id` to decode afterwards."""
    parts = [unquote(part) for part in (scope.get("raw_path") or b"").decode("latin-1").split("/")]
    if "/".join(parts) != scope["path"]:
        parts = scope["path"].split("/")
    return {**scope, "path": "/".join(part.replace("%", "%25").replace("/", "%2F") for part in parts)}


def root_of(request: Request) -> str:
    return str(request.scope.get("root_path", "")).rstrip("/")


def own_path(request: Request) -> str:
    """Return the path below the mount."""
    return str(request.scope["path"]).removeprefix(root_of(request)) or "/"


def url(request: Request, /, *parts: str, **query: object) -> str:
    # Browsers resolve "." and ".." however they are encoded. The space is dropped when the id is read.
    path = "/".join(quote(f"{part} " if part in (".", "..") else part, safe="") for part in parts)
    given = urlencode({name: value for name, value in query.items() if value})
    return f"{quote(root_of(request))}/{path}{'?' * bool(given)}{given}"


def this_url(request: Request, /, **changes: object) -> str:
    """Return this page's URL with some of its query changed. None removes a parameter."""
    parts = [unquote(part) for part in own_path(request).split("/") if part]
    kept = {name: value for name, value in request.query_params.items() if name != "token"}
    return url(request, *parts, **(kept | changes))
