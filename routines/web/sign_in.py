"""Who is asking: a user of the application, a bearer token, or a browser that signed in with a token."""

from collections.abc import Awaitable, Callable
from inspect import isawaitable
from typing import Annotated
from urllib.parse import parse_qsl

from fastapi import APIRouter, Body
from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import JSONResponse, RedirectResponse, Response

from routines.errors import InvalidInput
from routines.model.checks import as_label, check_text
from routines.web.paths import own_path, this_url, url
from routines.web.problems import is_for_programs
from routines.web.rendering import render
from routines.web.tokens import SESSION_SECONDS, Tokens, Viewer

Authenticate = Callable[[Request], Viewer | Awaitable[Viewer | None] | None]

_LONGEST_NAME = 60
router = APIRouter(include_in_schema=False)


def client_of(request: Request) -> str:
    return request.client.host if request.client else "local"


async def find_user(request: Request) -> Viewer | None:
    """Ask the application's own function, if it gave one."""
    authenticate: Authenticate | None = request.app.state.authenticate
    if authenticate is None:
        return None
    answer = await run_in_threadpool(authenticate, request)  # It may well read a database.
    user = await answer if isawaitable(answer) else answer
    if user is None:
        return None
    if not isinstance(user, Viewer) or not isinstance(user.can_write, bool) or not as_label(user.name):
        raise TypeError("authenticate: must return None, or Viewer(can_write, name) with a bool and a name")
    return Viewer(user.can_write, as_label(user.name))


def find_viewer(request: Request, *, by_header: bool) -> Viewer:
    viewer = None
    if by_header:
        sent = request.headers.get("x-actor", "").encode("latin-1")  # As Starlette decoded it.
        name = check_text("X-Actor", sent.decode(errors="replace"), _LONGEST_NAME)
        token = request.headers["authorization"].partition(" ")[2]
        viewer = _tokens(request).check_token(token, client_of(request), name)
    elif session := request.cookies.get(_cookie_name(request)):
        viewer = _tokens(request).check_session(session, client_of(request))
    if viewer is None:
        problem = "token: missing or wrong; send the header Authorization: Bearer TOKEN"
        raise HTTPException(401, problem, {"WWW-Authenticate": "Bearer"})
    return viewer


def follow_link(request: Request) -> Response | None:
    """Swap a page's ?token= for a cookie, and take it out of the address bar."""
    token = request.query_params.get("token")
    if token is None or request.method != "GET" or is_for_programs(request):
        return None
    target = url(request) if own_path(request) == "/sign-in" else this_url(request)
    response = _sign_in(request, token, "", target)
    # A bookmark of the link must not shut out a browser that is signed in already.
    is_spared = response.status_code == 429 and _cookie_name(request) in request.cookies
    return RedirectResponse(target, 303) if is_spared else response


@router.get("/sign-in")
async def sign_in_form(request: Request) -> Response:
    return render(request, "sign_in.html", next=url(request))


@router.post("/sign-in")
async def sign_in(request: Request) -> Response:
    form = dict(parse_qsl((await request.body()).decode(errors="replace")))
    target, home = form.get("next", ""), url(request)
    is_ours = target.startswith(home) and target.isprintable() and target[1:2] not in ("/", "\\")
    return _sign_in(request, form.get("token", ""), form.get("name", ""), target if is_ours else home)


@router.post("/api/session")
async def name_session(request: Request, name: Annotated[str, Body(embed=True)]) -> Response:
    """Give a name to a browser that signed in without one."""
    if request.state.is_apps_user:
        raise HTTPException(409, "name: the application says who you are")
    viewer = Viewer(request.state.viewer.can_write, check_text("name", name, _LONGEST_NAME))
    return _with_session(request, JSONResponse({"name": viewer.name}), viewer)


@router.post("/sign-out")
async def sign_out(request: Request) -> Response:
    response = RedirectResponse(url(request, "sign-in"), 303)
    response.delete_cookie(_cookie_name(request), path=url(request))
    return response


def _sign_in(request: Request, token: str, name: str, target: str) -> Response:
    def refuse(status: int, refusal: str) -> Response:
        return render(request, "sign_in.html", status=status, next=target, name=name, refusal=refusal)

    try:
        checked_name = check_text("name", name, _LONGEST_NAME)
        viewer = _tokens(request).check_token(token, client_of(request), checked_name)
    except InvalidInput as error:
        return refuse(422, str(error))
    except HTTPException as error:
        response = refuse(error.status_code, error.detail)
        response.headers.update(error.headers or {})
        return response
    if viewer is None:
        return refuse(401, "That token is wrong. A generated one changes at each restart.")
    return _with_session(request, RedirectResponse(target, 303), viewer)


def _with_session(request: Request, response: Response, viewer: Viewer) -> Response:
    # Any proxy is believed on this, trusted or not, since a false word can only make the cookie stricter.
    scheme = request.headers.get("x-forwarded-proto", "").partition(",")[0].strip().lower()
    response.set_cookie(
        _cookie_name(request),
        _tokens(request).new_session(viewer),
        max_age=SESSION_SECONDS,
        path=url(request),
        secure="https" in (request.scope["scheme"], scheme),
        httponly=True,
        samesite="lax",
    )
    return response


def _tokens(request: Request) -> Tokens:
    tokens: Tokens = request.app.state.tokens
    return tokens


def _cookie_name(request: Request) -> str:
    """Cookies ignore ports, so two dashboards on one host would sign each other out."""
    port = request.headers.get("host", "").rpartition(":")[2]
    return f"routines_{port}" if port.isascii() and port.isdigit() else "routines"
