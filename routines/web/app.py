"""Puts the ASGI app together."""

from importlib.metadata import version
from pathlib import Path

from fastapi import FastAPI
from starlette.staticfiles import StaticFiles

from routines import Routines
from routines.signals import logger
from routines.web import api, metrics, pages, sign_in
from routines.web.gate import Gate
from routines.web.problems import HANDLERS
from routines.web.rendering import compile_templates
from routines.web.tokens import Tokens, new_token


def create_app(rt: Routines, *, token: str | None = None, read_token: str | None = None) -> FastAPI:
    """Return the app, to serve or to mount under any prefix. It first reaches Redis when a request comes.

    The tokens default to the settings `routines_web_token` and `routines_web_read_token`.
    """
    settings = rt.settings
    if not (token := (token or "").strip() or settings.web_token):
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
    app.state.tokens = Tokens(token, read_token or settings.web_read_token)
    app.add_middleware(Gate)
    for router in (api.router, metrics.router, sign_in.router, pages.router):
        app.include_router(router)
    app.mount("/static", StaticFiles(directory=Path(__file__).with_name("static")))
    return app
