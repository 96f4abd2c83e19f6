"""Who is asking: a bearer token, or a browser that signed in by link or form."""

from urllib.parse import parse_qsl

from fastapi import APIRouter
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import RedirectResponse, Response

from routines.model.checks import check_text
from routines.web.paths import own_path, this_url, url
from routines.web.problems import is_for_programs
from routines.web.rendering import render
from routines.web.tokens import SESSION_SECONDS, Tokens, Viewer

_LONGEST_NAME = 60
router = APIRouter(include_in_schema=False)


def client_of(request: Request) -> str:
    return request.client.host if request.client else "local"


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
    return _sign_in(
        request, token, "", url(request) if own_path(request) == "/sign-in" else this_url(request)
    )


@router.get("/sign-in")
async def sign_in_form(request: Request) -> Response:
    return render(request, "sign_in.html", next=url(request))


@router.post("/sign-in")
async def sign_in(request: Request) -> Response:
    form = dict(parse_qsl((await request.body()).decode(errors="replace")))
    name = check_text("name", form.get("name", ""), _LONGEST_NAME)
    target, home = form.get("next", ""), url(request)
    is_ours = target.startswith(home) and target.isprintable() and target[1:2] not in ("/", "\\")
    return _sign_in(request, form.get("token", ""), name, target if is_ours else home)


@router.post("/sign-out")
async def sign_out(request: Request) -> Response:
    response = RedirectResponse(url(request, "sign-in"), 303)
    response.delete_cookie(_cookie_name(request), path=url(request))
    return response


def _sign_in(request: Request, token: str, name: str, target: str) -> Response:
    tokens = _tokens(request)
    viewer = tokens.check_token(token, client_of(request), name)
    if viewer is None:
        return render(request, "sign_in.html", status=401, next=target, name=name, is_wrong=True)
    response = RedirectResponse(target, 303)
    response.set_cookie(
        _cookie_name(request),
        tokens.new_session(viewer),
        max_age=SESSION_SECONDS,
        path=url(request),
        secure=request.scope["scheme"] == "https",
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
