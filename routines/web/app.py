"""Puts the ASGI app together."""

from importlib.metadata import version
from pathlib import Path

from fastapi import FastAPI
from starlette.requests import Request
from starlette.responses import PlainTextResponse
from starlette.staticfiles import StaticFiles

from routines import Routines
from routines.signals import logger
from routines.web import api, metrics, pages, sign_in
from routines.web.gate import Gate
from routines.web.problems import HANDLERS
from routines.web.rendering import compile_templates
from routines.web.slot_grid import Grids
from routines.web.tokens import Tokens, new_token


def create_app(
    rt: Routines,
    *,
    token: str | None = None,
    read_token: str | None = None,
    authenticate: sign_in.Authenticate | None = None,
) -> FastAPI:
    """Return the app, to serve or to mount under any prefix. It first reaches Redis when a request comes.

    The tokens default to the settings `routines_web_token` and `routines_web_read_token`. `authenticate`,
    plain or async, takes each request and returns the application's own user as a `Viewer`, or None to leave
    the request to the tokens.
    """
    settings = rt.settings
    token = (token or "").strip() or settings.web_token
    if not token and not authenticate:
        token = new_token()
        logger.warning(
            "ROUTINES_WEB_TOKEN is not set. To sign in, add ?token=%s to the dashboard's URL.", token
        )
    app = FastAPI(
        title="celery-routines",
        version=version("celery-routines"),
        openapi_url="/api/openapi.json",
        # FastAPI's own documentation pages load their scripts from another host.
        docs_url=None,
        redoc_url=None,
        redirect_slashes=False,
        exception_handlers=HANDLERS,
        generate_unique_id_function=lambda route: route.name,
    )
    compile_templates()
    app.state.rt = rt
    app.state.grids = Grids()
    app.state.authenticate = authenticate
    app.state.tokens = Tokens(token, read_token or settings.web_read_token)
    app.add_middleware(Gate)
    for router in (api.router, metrics.router, sign_in.router, pages.router):
        app.include_router(router)
    app.add_route("/livez", _say_alive, include_in_schema=False)
    app.mount("/static", StaticFiles(directory=Path(__file__).with_name("static")))
    return app


async def _say_alive(request: Request) -> PlainTextResponse:
    """It takes no thread, so it answers even while every one of them waits for Redis."""
    return PlainTextResponse("ok")
