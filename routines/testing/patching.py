"""Changes to an app that last as long as one test."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any


@contextmanager
def renewed(target: object, *arguments: Any) -> Iterator[None]:
    """Make an object as new, for all who hold it, and give it back its state afterwards."""
    saved = vars(target)
    target.__dict__ = vars(type(target)(*arguments))
    try:
        yield
    finally:
        target.__dict__ = saved
