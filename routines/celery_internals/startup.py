"""The checks that each kind of process makes as it starts."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module

from celery import Celery

from routines.celery_internals.checks import exit_if_missing
from routines.errors import InvalidInput

# Modules of this package, each with a `check(app)`. A failed import is a failed check too.
_BEAT: tuple[str, ...] = ("periodic_tasks", "publishing", "receivers", "task_modules")
_WORKER: tuple[str, ...] = ("reconnecting", "requests", "spawning", "tracing")


def check_beat(app: Celery) -> None:
    """Raise `SystemExit`, after logging one line, if Celery lacks something that a beat uses."""
    _check(app, _BEAT)


def check_worker(app: Celery) -> None:
    """Do the same for a worker, which sends jobs too, and so needs all that a beat does."""
    _check(app, _BEAT + _WORKER)


@contextmanager
def exit_on_mistake(process: str) -> Iterator[None]:
    """End a "beat" or a "worker" with one line for `InvalidInput`, where Celery would print tracebacks."""
    try:
        yield
    except InvalidInput as error:
        logging.getLogger("routines").critical("The %s cannot start: %s", process, error)
        raise SystemExit(2) from None


def _check(app: Celery, modules: tuple[str, ...]) -> None:
    with exit_if_missing():
        for name in modules:
            import_module(f"{__package__}.{name}").check(app)
