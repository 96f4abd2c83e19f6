"""Gives a process that is spawned, not forked, the application's own app."""

import sys
from collections.abc import Callable
from importlib import import_module
from typing import Any

from billiard import reduction
from celery import Celery

from routines.celery_internals.checks import require
from routines.celery_internals.configuring import override_setting


def check(app: Celery) -> None:
    require(reduction, "register")
    require(app.conf, "changes")


def spawn_with_own_app(app: Celery, preparation: Callable[[], Callable[[], object]]) -> None:
    """Celery would send a copy of the app's settings, with nothing of what the code declares.

    `preparation` is called for each new process, and returns a function that is called in it.
    """

    from celery.beat import Service  # Only a worker needs it.

    def reduce(sent: Celery) -> Any:
        if sent is not app:
            return sent.__reduce__()
        if not (homes := globals_holding(app)):  # A factory's, which only `imports` can make again.
            return _prepared, (preparation(), *app.__reduce__())
        modules = [module for module, _ in homes + globals_holding(app.routines)]
        return _prepared, (preparation(), _import_app, (*homes[0], app.conf.changes, modules))

    reduction.register(type(app), reduce)
    reduction.register(Service, _reduce_beat)


def _reduce_beat(service: Any) -> Any:
    """Celery 5.5 sends the app as the last argument, where the first belongs, so its spawned beat crashes."""
    make, arguments = service.__reduce__()
    return make, (service.app, *(argument for argument in arguments if argument is not service.app))


def globals_holding(value: object) -> list[tuple[str, str]]:
    """Return modules and names. A module is listed as its import ends, so the value's maker comes first."""
    return [
        (module_name, name)
        for module_name, module in sys.modules.copy().items()
        if module_name.partition(".")[0] != "celery" and type(module) is type(sys)
        for name, found in vars(module).copy().items()
        if found is value
    ]


def _prepared(prepare: Callable[[], object], make_app: Callable[..., Celery], arguments: Any) -> Celery:
    prepare()
    return make_app(*arguments)


def _import_app(module: str, name: str, changes: dict[str, Any], modules: list[str]) -> Celery:
    app = getattr(import_module(module), name)
    app.conf.update(changes)  # Such as those from the command line.
    # Celery imports these once Django is set up.
    override_setting(app, "include", (*app.conf.include, *modules))
    return app
