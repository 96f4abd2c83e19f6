"""The checks that each kind of process makes as it starts."""

from importlib import import_module

from celery import Celery

from routines.celery_internals.checks import exit_if_missing

# Modules of this package, each with a `check(app)`. A failed import is a failed check too.
_BEAT: tuple[str, ...] = ("periodic_tasks", "publishing", "receivers", "task_modules")
_WORKER: tuple[str, ...] = ("reconnecting", "requests", "tracing")


def check_beat(app: Celery) -> None:
    """Raise `SystemExit`, after logging one line, if Celery lacks something that a beat uses."""
    _check(app, _BEAT)


def check_worker(app: Celery) -> None:
    """Do the same for a worker, which sends jobs too, and so needs all that a beat does."""
    _check(app, _BEAT + _WORKER)


def _check(app: Celery, modules: tuple[str, ...]) -> None:
    with exit_if_missing():
        for name in modules:
            import_module(f"{__package__}.{name}").check(app)
