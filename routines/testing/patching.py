"""Changes to an app that last as long as one test."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any


@contextmanager
def overridden(target: object, *, forget: Iterable[str] = (), **attributes: Any) -> Iterator[None]:
    """Set attributes past any `__setattr__`, and have the cached ones in `forget` worked out again."""
    state, names = vars(target), [*forget, *attributes]
    saved = {name: state.pop(name) for name in names if name in state}
    state.update(attributes)
    try:
        yield
    finally:
        for name in names:
            state.pop(name, None)
        state.update(saved)


@contextmanager
def renewed(target: object, *arguments: Any) -> Iterator[None]:
    """Make an object as new, for all who hold it, and give it back its state afterwards."""
    saved = vars(target)
    target.__dict__ = vars(type(target)(*arguments))
    try:
        yield
    finally:
        target.__dict__ = saved
