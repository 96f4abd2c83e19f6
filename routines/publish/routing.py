"""Asks Celery's router where a job will go, as its share of the workers is counted by queue."""

from collections.abc import Sequence
from typing import Any

from celery import Celery
from celery.app.routes import MapRoute

from routines.definitions.declarations import read_options
from routines.model import names
from routines.model.checks import from_json
from routines.model.entry import Definition
from routines.model.routes import route_of, takes_turns
from routines.model.states import Kind


def has_static_routes(app: Celery) -> bool:
    """Say whether the app routes by maps alone. A router function may answer differently for each message."""
    return all(type(router) is MapRoute for router in app.amqp.router.routes)


class Routes:
    """For one batch of jobs. Unless the app has a router function, it asks once for each kind of message."""

    def __init__(self, app: Celery) -> None:
        self._app = app
        self._is_static = has_static_routes(app)
        self._known: dict[tuple[str, str, str, str], str] = {}

    def of(self, kind: str, routine: str, definition: Definition, agent: str | None) -> str | None:
        """Return the job's route, or None if it goes straight to the broker."""
        if not takes_turns(kind, definition):
            return None
        key = kind, definition.task, definition.options, definition.policy.text
        if not (self._is_static and key in self._known):
            self._known[key] = route_of(definition, self.queue(kind, routine, definition, agent))
        return self._known[key]

    def queue(self, kind: str, routine: str, definition: Definition, agent: str | None) -> str:
        """Return the job's queue, which is empty if the router fails."""
        name = names.RUN_SYSTEM_TASK if kind == Kind.AGENT else definition.task
        task = self._app.tasks.get(name)
        args: Sequence[Any] = ()
        kwargs = {"routine": routine, "agent": agent} if agent else {"routine": routine}
        try:
            if kind == Kind.TASK:
                args, kwargs = from_json(definition.args or "[]"), from_json(definition.kwargs or "{}")
            options = {"queue": getattr(task, "queue", None), **read_options(definition.options)}
            return str(self._app.amqp.router.route(options, name, args, kwargs, task)["queue"].name)
        except Exception:  # Sending will meet it again, and record it.
            return ""
