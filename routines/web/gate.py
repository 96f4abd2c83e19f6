"""What every request passes first: the token, the cross-site check and the limit on size."""

from codecs import BOM_UTF8

import orjson
from starlette.datastructures import MutableHeaders
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from routines import InvalidInput, acting_as
from routines.web.paths import keep_slashes_in_ids, own_path
from routines.web.problems import problem_response
from routines.web.sign_in import client_of, find_user, find_viewer, follow_link

LARGEST_BODY = 1024 * 1024
_OPEN_PATHS = ("/sign-in", "/sign-out", "/livez")
_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
    "connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
}


class Gate:
    """Paths are closed unless named here, so a new route cannot be left open by mistake."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        scope = keep_slashes_in_ids(scope)
        request = Request(scope, receive)
        is_static = own_path(request).startswith("/static/")

        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                caching = {"Cache-Control": "no-cache" if is_static else "no-store"}
                MutableHeaders(scope=message).update(_HEADERS | caching)
            await send(message)

        try:
            if redirect := follow_link(request):
                return await redirect(scope, receive, send_with_headers)
            actor = await _admit(request, is_open=is_static or own_path(request) in _OPEN_PATHS)
            body: list[Message] = [{"type": "http.request", "body": await _read_body(request)}]
        except (HTTPException, InvalidInput) as error:
            return await problem_response(request, error)(scope, receive, send_with_headers)
        except ClientDisconnect:
            return None

        async def replay() -> Message:
            return body.pop() if body else await receive()

        with acting_as(actor):
            return await self._app(scope, replay, send_with_headers)


async def _admit(request: Request, *, is_open: bool) -> str:
    """Refuse the request, or return the name to record its changes under."""
    is_change = request.method not in ("GET", "HEAD")
    has_header = request.headers.get("authorization", "").lower().startswith("bearer ")
    user = None if is_open else await find_user(request)
    viewer = None if is_open else user or find_viewer(request, by_header=has_header)
    # A browser adds cookies by itself, whichever site asks; it never adds a bearer token.
    is_by_header = viewer and has_header and not (user and request.cookies)
    is_checked = user and request.scope.get("has_site_csrf")  # Django has, by its own trusted origins.
    if is_change and not (is_by_header or is_checked or _is_same_origin(request)):
        raise HTTPException(403, "origin: a change needs a bearer token, or must come from the dashboard")
    if viewer is None:
        return ""
    if is_change and not viewer.can_write:
        raise HTTPException(403, "user: may only read" if user else "token: it is read-only")
    request.state.viewer, request.state.is_apps_user = viewer, user is not None
    way = f"{'api' if has_header else 'dashboard'}@{client_of(request)}"
    return f"{viewer.name} ({way})" if viewer.name else way


def _is_same_origin(request: Request) -> bool:
    # Browsers send Sec-Fetch-Site only to HTTPS and loopback.
    if site := request.headers.get("sec-fetch-site"):
        return site == "same-origin"
    host = request.headers.get("host")
    return request.headers.get("origin") in (f"http://{host}", f"https://{host}")


async def _read_body(request: Request) -> bytes:
    body = bytearray()
    async for chunk in request.stream():
        body += chunk
        if len(body) > LARGEST_BODY:
            raise HTTPException(413, f"body: over the limit of {LARGEST_BODY:,} bytes")
    if body and own_path(request).startswith("/api/"):
        if request.headers.get("content-type", "").partition(";")[0].strip().lower() != "application/json":
            raise HTTPException(415, "body: send JSON, with Content-Type: application/json")
        try:
            # Stricter than the parser behind it, which takes NaN and half a surrogate pair.
            orjson.loads(body.removeprefix(BOM_UTF8))
        except orjson.JSONDecodeError as error:
            raise HTTPException(400, f"body: not JSON: {error}") from None
    return bytes(body)
