"""What every command gets: the application, loaded on first use."""

import sys
import traceback
from functools import cached_property
from pathlib import Path

from celery import Celery
from celery.app.utils import find_app

from routines.api import Routines
from routines.dev import adopt_private_redis, running_app
from routines.errors import InvalidInput, RoutinesError
from routines.model.checks import error_text

DEFAULT_APP = "routines_workers.app:app"


class Context:
    """Without a name, the app is the one that `routines up` runs in this folder, or the ready-made one."""

    def __init__(self, app_name: str | None = None) -> None:
        self.app_name = (app_name or "").strip() or running_app() or DEFAULT_APP

    @cached_property
    def rt(self) -> Routines:
        app = self._load()
        rt = getattr(app, "routines", None)
        if not isinstance(rt, Routines):
            raise InvalidInput(f"app: {self.app_name!r} has no routines; add `rt = Routines(app)` to it")
        rt.catalog.check_systems()
        return rt

    def _load(self) -> Celery:
        if self.app_name.endswith(".py") or "/" in self.app_name:
            raise InvalidInput(
                f"app: give a module's name, such as shop or shop.celery:app, not {self.app_name!r}"
            )
        # It stays on the path, as the app may import more of its own modules later.
        if (folder := str(Path.cwd())) not in sys.path:
            sys.path.insert(0, folder)
        try:
            app = find_app(self.app_name)
            app = app.app if isinstance(app, Routines) else app
            if not isinstance(app, Celery):
                raise InvalidInput(f"app: {self.app_name!r} is a {type(app).__name__}, not a Celery app")
            adopt_private_redis(app)
            # As beat and workers do, since steps and schedules may be declared in the task modules.
            app.loader.import_default_modules()
            app.finalize()
        except RoutinesError:
            raise
        except Exception as error:
            raise InvalidInput(f"app: cannot load {self.app_name!r}: {_cause(error)}") from None
        return app


def _cause(error: Exception) -> str:
    """Name the error, and the last line of the user's own code that led to it."""
    frames = traceback.extract_tb(error.__traceback__)[1:]
    own = [f for f in frames if Path(f.filename).is_relative_to(Path.cwd()) and "-packages" not in f.filename]
    if isinstance(error, AttributeError) and not own:
        return "it holds no Celery app under that name"
    return error_text(error) + (f" ({own[-1].filename}, line {own[-1].lineno})" if own else "")
