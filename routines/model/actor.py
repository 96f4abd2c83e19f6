"""Whose name a change is recorded under."""

import getpass
import socket
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache

_actor: ContextVar[str | None] = ContextVar("routines_actor", default=None)


@contextmanager
def acting_as(name: str) -> Iterator[None]:
    """Record the changes made within the block under this name, rather than user@host."""
    token = _actor.set(name)
    try:
        yield
    finally:
        _actor.reset(token)


def current_actor() -> str:
    return _actor.get() or _local_user()


@cache
def _local_user() -> str:
    try:
        return f"{getpass.getuser()}@{socket.gethostname()}"
    except (KeyError, OSError):  # Containers often run under an id that has no name.
        return socket.gethostname()
