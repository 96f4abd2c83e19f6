"""Cutting an app off from its broker and result backend, for the length of a test."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import celery
from celery import Celery, Task, _state
from celery.backends.cache import CacheBackend
from kombu import Connection
from kombu.pools import ProducerPool
from kombu.transport import memory
from kombu.utils.functional import LRUCache

from routines.errors import RoutinesError


@contextmanager
def isolated(app: Celery, receive: Callable[[Any], None]) -> Iterator[Callable[[Task], None]]:
    """Hand every message to `receive`, and keep results in memory, in every thread.

    It yields a function that does the same for a task that is declared later.
    """
    transport = _transport(receive)

    def connect(*_: Any, **__: Any) -> Connection:
        return Connection(transport=transport)

    pool, backend = connect().Pool(), CacheBackend(app, backend="memory")
    # Celery's is shared by the process, and job ids repeat from test to test.
    backend.client.cache = LRUCache()
    with ExitStack() as stack:

        def isolate_task(task: Task) -> None:
            if task.backend is not backend:  # It has one of its own.
                stack.enter_context(overridden(task, backend=backend, _backend=backend))

        for change in (
            overridden(app, _connection=connect, _pool=pool, _backend_cache=backend),
            overridden(app.amqp, forget=["_event_dispatcher"], _producer_pool=ProducerPool(pool)),
            overridden(app.control.mailbox, forget=["producer_pool"]),
            # A `shared_task` goes to the thread's current app, and in a new thread to the default one.
            overridden(_state, default_app=app),
            overridden(_state._tls, current_app=app),
        ):
            stack.enter_context(change)
        _check(app, transport, backend)
        for task in app.tasks.values():
            isolate_task(task)
        yield isolate_task


def _check(app: Celery, transport: type, backend: CacheBackend) -> None:
    """Refuse to run a test if a release of Celery, or a subclass of it, has a way round the changes."""
    connections = (
        app.connection_for_read(),
        app.connection_for_write(),
        app.pool.connection,
        app.producer_pool.connections.connection,
        app.control.mailbox.producer_pool.connections.connection,
        celery.current_app.connection_for_write(),
    )
    if app.backend is not backend or any(found.transport_cls is not transport for found in connections):
        raise RoutinesError(
            f"routines_clock cannot keep this app from its broker and backend on Celery {celery.__version__}"
        )


def _transport(receive: Callable[[Any], None]) -> type:
    class Channel(memory.Channel):  # type: ignore[misc]
        def _put(self, queue: str, message: Any, **_: Any) -> None:
            receive(self.Message(message, channel=self))

    return type("Transport", (memory.Transport,), {"Channel": Channel})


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
