"""Ways to ask whether Celery still has a private name, and what happens when it has not."""

import inspect
import logging
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.metadata import version
from typing import Any

from routines.errors import RoutinesError


class MissingInternal(RoutinesError):
    """Celery, kombu or billiard lacks something that the library uses. The message is its name."""


def require(owner: Any, *names: str) -> None:
    """Raise `MissingInternal` unless a module, class or object has each of these attributes."""
    for name in names:
        if not hasattr(owner, name):
            raise MissingInternal(f"{getattr(owner, '__name__', type(owner).__name__)}.{name}")


def require_use(owner: Any, method: str, *names: str) -> None:
    """Raise `MissingInternal` unless a method mentions each name: for what only instances have."""
    require(owner, method)
    for name in names:
        if name not in inspect.unwrap(getattr(owner, method)).__code__.co_names:
            raise MissingInternal(f"{owner.__name__}.{name}")


@contextmanager
def exit_if_missing() -> Iterator[None]:
    """End the process with one line. Celery would log any `Exception` of a signal's receiver, and go on."""
    try:
        yield
    except (MissingInternal, ImportError) as error:
        versions = ", ".join(f"{name} {version(name)}" for name in ("celery", "kombu", "billiard"))
        logging.getLogger("routines").critical(
            "celery-routines cannot work with %s (missing: %s). Upgrade it, or go back to an earlier Celery.",
            versions,
            error,
        )
        raise SystemExit(2) from None
