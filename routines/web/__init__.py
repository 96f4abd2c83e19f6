"""The dashboard, the HTTP API and the metrics, as one ASGI app. It needs the `web` extra."""

from routines.web.app import create_app
from routines.web.tokens import Viewer

__all__ = ["Viewer", "create_app"]
