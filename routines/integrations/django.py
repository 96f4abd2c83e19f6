"""Usable database connections, where neither a request nor the start of a Celery task provides them."""

import asyncio
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from routines.definitions.wrappers import OnError


@contextmanager
def wrap_callback() -> Iterator[None]:
    """A connection belongs to its thread, and Celery closes none of a beat's or an async job's threads."""
    try:
        yield
    finally:
        for connection in _connections():
            connection.close()


@contextmanager
def wrap_job(db: Any, name: str, tags: dict[str, str]) -> Iterator[OnError]:
    """A pack's jobs and a pass's items share one task, so a broken connection would fail them all."""

    def on_error(error: BaseException, *, is_final: bool) -> None:
        try:
            loop = asyncio.get_running_loop()
        except RuntimeError:
            _close_broken()
        else:  # Django runs async queries in a thread of its own, which has the connections.
            asyncio.run_coroutine_threadsafe(sys.modules["asgiref.sync"].sync_to_async(_close_broken)(), loop)

    yield on_error


def _close_broken() -> None:
    for connection in _connections():
        if not connection.in_atomic_block:  # The caller's transaction, such as a test's.
            connection.close_if_unusable_or_obsolete()


def _connections() -> list[Any]:
    if "django.db" not in sys.modules or not sys.modules["django.conf"].settings.configured:
        return []
    return list(sys.modules["django.db"].connections.all(initialized_only=True))
