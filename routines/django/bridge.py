"""Passes a request of Django's to the web app. a2wsgi runs that on an event loop of its own."""

from collections.abc import AsyncIterator, Iterator
from functools import cache
from io import BytesIO
from itertools import chain
from typing import Any

from a2wsgi import ASGIMiddleware
from asgiref.sync import sync_to_async
from django.core.handlers.asgi import ASGIRequest
from django.http import HttpResponse, JsonResponse, StreamingHttpResponse
from django.urls import NoReverseMatch, reverse
from fastapi import FastAPI

from routines.django.project import project_routines
from routines.django.raw_paths import raw_path
from routines.web import Viewer, create_app


def forward(request: Any, path: str, viewer: Viewer | None) -> Any:
    """`path` is what follows the mount. With no viewer, the request needs a bearer token."""
    is_asgi = isinstance(request, ASGIRequest)
    if "Transfer-Encoding" in request.headers and not (is_asgi or request.body):
        # Django has dropped the body, and a run or a retry without its filters would cover everybody.
        return JsonResponse({"detail": "body: send it with a Content-Length, not in chunks"}, status=411)
    root = request.path.removesuffix(path).rstrip("/")
    environ = {
        # Without cookies, only Django's session can sign a browser in.
        **{name: value for name, value in request.META.items() if name != "HTTP_COOKIE"},
        "CONTENT_LENGTH": str(len(request.body)),
        "QUERY_STRING": request.GET.urlencode(),
        "SCRIPT_NAME": "",
        "PATH_INFO": "",
        "SERVER_PORT": "0",
        "wsgi.input": BytesIO(request.body),
        "wsgi.url_scheme": request.scheme,
        "routines.scope": {
            "root_path": root,
            "path": f"{root}/{path}",
            "raw_path": raw_path(request, root, path, _web_app()),
            "client": (request.META.get("REMOTE_ADDR") or "local", 0),
            "viewer": viewer,
            "admin_url": _admin_url(),
            "has_site_csrf": True,
        },
    }
    head: dict[str, Any] = {}

    def start_response(status: str, headers: list[tuple[str, str]], error: object = None) -> None:
        head.update(status=int(status[:3]), headers=dict(headers))

    chunks = _body(environ, start_response)
    chunks = chain([next(chunks)], chunks)  # The head comes with the first.
    if "content-length" in head["headers"]:
        return HttpResponse(b"".join(chunks), **head)
    return StreamingHttpResponse(_awaitable(chunks) if is_asgi else chunks, **head)


def _admin_url() -> str | None:
    try:
        return str(reverse("admin:index"))
    except NoReverseMatch:
        return None


def _body(environ: dict[str, Any], start_response: Any) -> Iterator[bytes]:
    yield from _adapter()(environ, start_response)  # type: ignore[arg-type]
    if error := environ.get("routines.error"):
        raise error  # For Django to log and report, as it does any view's.


async def _awaitable(chunks: Iterator[bytes]) -> AsyncIterator[bytes]:
    """Under ASGI, Django would read a plain iterator to its end before it sent any of it."""
    while (chunk := await sync_to_async(lambda: next(chunks, None))()) is not None:
        yield chunk


@cache
def _web_app() -> FastAPI:
    return create_app(project_routines(), authenticate=lambda request: request.scope["viewer"])


@cache
def _adapter() -> ASGIMiddleware:
    async def mounted(scope: Any, receive: Any, send: Any) -> None:
        environ = scope["wsgi_environ"]
        try:
            await _web_app()(scope | environ["routines.scope"], receive, send)
        except Exception as error:
            environ["routines.error"] = error

    return ASGIMiddleware(mounted)
