"""The HTTP API. Each call is one call of the Python API, with secrets masked on the way out."""

from typing import Any

from fastapi import APIRouter, Depends, Request, Security
from fastapi.security import HTTPBearer

from routines.model.checks import check_fields
from routines.web.api import agents, backlogs, demand, flows, jobs, missing, overall, routines, sources
from routines.web.api.shapes import Problem

_PROBLEMS: dict[int | str, dict[str, Any]] = {
    status: {"model": Problem, "description": description}
    for status, description in {
        400: "The body is not JSON.",
        401: "The token is missing or wrong.",
        403: "The token is read-only, or the request came from another site.",
        404: "Nothing has this id.",
        409: "The present state rules it out.",
        413: "The body is over 1 MiB.",
        415: "The body's type is not application/json.",
        422: "The input was refused, and nothing was stored.",
        429: "Too many wrong tokens came from this address.",
        503: "Redis is unavailable.",
    }.items()
}


async def _refuse_unknown_input(request: Request) -> None:
    """If it were ignored, `POST /api/pause?agent=ada` would pause everything."""
    route = request.scope["route"]
    check_fields(request.query_params, [field.alias for field in route.dependant.query_params], "query")
    if route.body_field is None and await request.body():
        check_fields(await request.json(), (), "body")


# The gate checks the token. This only says so in the OpenAPI document.
_BEARER = Security(HTTPBearer(auto_error=False))
router = APIRouter(prefix="/api", responses=_PROBLEMS, dependencies=[_BEARER, Depends(_refuse_unknown_input)])
for _module in (routines, flows, agents, jobs, missing, backlogs, sources, demand, overall):
    router.include_router(_module.router)
