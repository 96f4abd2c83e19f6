"""Lets a beat that is told to stop first record what it has sent."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager

_STOPS = (signal.SIGTERM, signal.SIGINT)


@contextmanager
def stop_put_off() -> Iterator[None]:
    """Celery's handlers end the process where it stands, so their signals wait for the end of the block."""
    if threading.current_thread() is not threading.main_thread():  # No handler runs here.
        yield
        return
    received: list[int] = []
    handlers = {stop: signal.signal(stop, lambda number, _: received.append(number)) for stop in _STOPS}
    try:
        yield
    finally:
        for stop, handler in handlers.items():
            signal.signal(stop, handler)
        for number in received:
            signal.raise_signal(number)
