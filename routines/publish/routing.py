"""Asks Celery's router where a job will go, as workers' time is shared out by queue."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from celery import Celery
from celery.app.routes import MapRoute

from routines.definitions.catalog import Catalog
from routines.definitions.declarations import read_options
from routines.model import names
from routines.model.checks import from_json
from routines.model.entry import Definition
from routines.model.routes import Route, needs_route
from routines.model.states import Kind

_MOST_KNOWN = 1000
_MIDDLE_RANK = 500  # That of a job with no priority.
_LOWEST_FIRST = re.compile("redis|sentinel|valkey")  # On other brokers, the highest priority goes first.


def has_static_routes(app: Celery) -> bool:
    """Say whether the app routes by maps alone. A router function may answer differently for each message."""
    return all(type(router) is MapRoute for router in app.amqp.router.routes)


class Routes:
    """Unless the app has a router function, it asks once for each kind of message."""

    def __init__(self, catalog: Catalog) -> None:
        self._catalog = catalog
        self._app = catalog.app
        self._is_static = has_static_routes(catalog.app)
        self._known: dict[tuple[str, str, str], Route] = {}

    def of(self, kind: str, routine: str, definition: Definition, agent: str | None) -> Route:
        """Return the job's route, which is empty if it goes straight to the broker."""
        if not needs_route(kind, definition):
            return {}
        key = kind, definition.task, definition.options
        if self._is_static and (known := self._known.get(key)):
            return known
        if len(self._known) > _MOST_KNOWN:
            self._known.clear()
        route = self._known[key] = self._route(kind, routine, definition, agent)
        return route

    def queue(self, kind: str, routine: str, definition: Definition | None, agent: str | None) -> str:
        """Return any job's queue, which is empty if the router fails or this code lacks the routine."""
        route = definition and self.of(kind, routine, definition, agent)
        return (route or self._route(kind, routine, definition, agent))["queue"]

    def _route(self, kind: str, routine: str, definition: Definition | None, agent: str | None) -> Route:
        try:
            name, args, kwargs, options = self._call(kind, routine, definition, agent)
            task = self._app.tasks.get(name)
            options = {"queue": getattr(task, "queue", None), **options}
            routed = self._app.amqp.router.route(options, name, args, kwargs, task)
            route: Route = {"queue": str(routed["queue"].name)}
            if priority := min(abs(int(routed.get("priority") or 0)), 255):
                is_lowest_first = _LOWEST_FIRST.match(str(self._app.conf.broker_write_url))
                route["rank"] = _MIDDLE_RANK + (priority if is_lowest_first else -priority)
        except Exception:  # Sending will meet it again, and record it.
            return {"queue": ""}
        return route

    def _call(
        self, kind: str, routine: str, definition: Definition | None, agent: str | None
    ) -> tuple[str, Sequence[Any], Mapping[str, Any], Mapping[str, Any]]:
        """Return the task, arguments and options that the router would see."""
        if kind == Kind.BEAT:
            given = self._catalog.beat_schedule[0][routine].given
            return (
                given["task"],
                given.get("args") or (),
                given.get("kwargs") or {},
                given.get("options") or {},
            )
        text = (definition or self._catalog.registry.backlogs[routine.removeprefix(names.BACKLOG)]).options
        if kind in (Kind.TASK, Kind.CALL) and definition:
            args, kwargs = from_json(definition.args or "[]"), from_json(definition.kwargs or "{}")
            return definition.task, args, kwargs, read_options(text)
        kwargs = {"routine": routine, "agent": agent} if agent else {"routine": routine}
        return names.LIBRARY_TASKS[kind], (), kwargs, read_options(text)
