"""Usable database connections, where neither a request nor a Celery task's start provides them."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from routines.definitions.wrappers import OnError


def close_stale_connections() -> None:
    """Close this thread's connections that are broken or past `CONN_MAX_AGE`. Django opens new ones."""
    if "django.db" not in sys.modules or not sys.modules["django.conf"].settings.configured:
        return
    for connection in sys.modules["django.db"].connections.all(initialized_only=True):
        if not connection.in_atomic_block:  # The caller's transaction, such as a test's.
            connection.close_if_unusable_or_obsolete()


@contextmanager
def wrap_job(db: Any, name: str, tags: dict[str, str]) -> Iterator[OnError]:
    """A pack's jobs and a pass's items share one task, so a broken connection would fail them all."""
    yield lambda error, *, is_final: close_stale_connections()
