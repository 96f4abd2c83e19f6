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
    return own_path(request).split("/")[1] in ("api", "metrics")


def problem_response(request: Request, error: Exception) -> Response:
    headers = None
    if isinstance(error, HTTPException):
        status, detail, headers = error.status_code, error.detail, error.headers
    elif isinstance(error, RequestValidationError):
        # pydantic's own report quotes the input, which may be a secret.
        first = error.errors()[0]
        status, detail = 422, f"{first['loc'][:2][-1]}: {first['msg'][0].lower()}{first['msg'][1:]}"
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


HANDLERS: dict[Any, Any] = dict.fromkeys(
    (HTTPException, RequestValidationError, RoutinesError), problem_response
)
