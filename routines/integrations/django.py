"""Usable database connections, where neither a request nor the start of a Celery task provides them."""

import asyncio
import sys
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import ExitStack, contextmanager, suppress
from functools import cache, partial
from typing import Any

from routines.definitions.wrappers import OnError, wait_for_turn

# A process may have a hundred synchronous steps of async flows under way, each on its own thread.
_connected_steps = threading.Semaphore(5)


class _OrmThread:
    """asgiref's one thread, whose connections the async ORM calls of all a process's jobs share."""

    def __init__(self) -> None:
        self._jobs = 0
        self._queued: dict[object, Future[None]] = {}

    @contextmanager
    def used_by_job(self) -> Iterator[OnError]:
        self._jobs += 1
        try:
            yield lambda error, *, is_final: self._queue(_close_broken)
        finally:
            self._jobs -= 1
            # Another job may be in the middle of `aiterator`, so a sound connection stays for it.
            self._queue(_close_broken if self._jobs else _close_all)

    def _queue(self, close: Callable[[], None]) -> None:
        """The thread works in order, so this comes before any later query. Nobody need wait for it."""
        last = self._queued.get(close)
        if last is None or last.running() or last.done():
            executor = sys.modules["asgiref.sync"].SyncToAsync.single_thread_executor
            self._queued[close] = executor.submit(close)


_orm_thread = _OrmThread()


@contextmanager
def wrap_callback() -> Iterator[None]:
    """For a function on one of the library's threads, as a connection belongs to its thread."""
    with ExitStack() as stack:
        if acquire := wait_for_turn.get(None):
            stack.enter_context(_connecting_in_turn(acquire))
        stack.callback(_close_all)
        yield


@contextmanager
def _connecting_in_turn(acquire: Callable[[threading.Semaphore], None]) -> Iterator[None]:
    """Make this thread wait for its turn before it connects. A step that uses no database never waits."""
    with ExitStack() as stack:

        @cache
        def take_turn() -> None:
            acquire(_connected_steps)
            stack.callback(_connected_steps.release)

        def connect(connection: Any) -> None:
            take_turn()
            type(connection).connect(connection)

        for connection in _connections(initialized_only=False):
            connection.connect = partial(connect, connection)
            stack.callback(delattr, connection, "connect")
        yield


@contextmanager
def wrap_job(db: Any, name: str, tags: dict[str, str]) -> Iterator[OnError]:
    """A pack's jobs and a pass's items share one task, so a broken connection would fail them all."""

    def on_error(error: BaseException, *, is_final: bool) -> None:
        for connection in _connections():
            if not connection.in_atomic_block:  # The caller's transaction, such as a test's.
                connection.close_if_unusable_or_obsolete()

    if _is_async():
        with _orm_thread.used_by_job() as on_async_error:
            yield on_async_error
    else:
        yield on_error


def _is_async() -> bool:
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        return False
    return True


def _close_all() -> None:
    for connection in _connections():
        with suppress(sys.modules["django.db"].Error):  # It is let go of all the same.
            connection.close()


def _close_broken() -> None:
    for connection in _connections():
        if connection.connection is not None and connection.errors_occurred:
            connection.errors_occurred = False
            if not connection.is_usable():
                connection.close()


def _connections(*, initialized_only: bool = True) -> list[Any]:
    if "django.db" not in sys.modules or not sys.modules["django.conf"].settings.configured:
        return []
    return list(sys.modules["django.db"].connections.all(initialized_only=initialized_only))
