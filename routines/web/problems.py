"""Errors as one line: JSON for programs, a page for people."""

from typing import Any

from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import JSONResponse, Response

from routines.errors import Conflict, InvalidInput, NotFound, RoutinesError
from routines.web.paths import own_path, this_url
from routines.web.rendering import render

_STATUSES = {InvalidInput: 422, NotFound: 404, Conflict: 409}


def is_for_programs(request: Request) -> bool:
    return f"{own_path(request)}/".startswith(("/api/", "/metrics/"))


def problem_response(request: Request, error: Exception) -> Response:
    headers = None
    if isinstance(error, HTTPException):
        status, detail, headers = error.status_code, error.detail, error.headers
    elif isinstance(error, RequestValidationError):
        status, detail = 422, _first_mistake(error)
    else:
        status = next((code for kind, code in _STATUSES.items() if isinstance(error, kind)), 503)
        detail = str(error)

    if is_for_programs(request):
        response: Response = JSONResponse({"detail": detail}, status)
    elif status == 401:
        response = render(request, "sign_in.html", status=401, next=this_url(request))
    else:
        response = render(request, "problem.html", status=status, detail=detail)
    response.headers.update(headers or {})
    return response


def _first_mistake(error: RequestValidationError) -> str:
    """pydantic's own report quotes the input, which may be a secret. It has a line for each type allowed."""
    place = error.errors()[0]["loc"][:2]
    first, *rest = dict.fromkeys(found["msg"] for found in error.errors() if found["loc"][:2] == place)
    others = "".join(f" or {message.removeprefix('Input should be a valid ')}" for message in rest)
    return f"{place[-1]}: {first[0].lower()}{first[1:]}{others}"


HANDLERS: dict[Any, Any] = dict.fromkeys(
    (HTTPException, RequestValidationError, RoutinesError), problem_response
)
