"""Calls a function at intervals on a real thread, even where gevent has patched threads."""

import _thread
import sys
import threading
from collections.abc import Callable
from typing import Any

_LONGEST_STOP = 10


class Ticker:
    """The function is called once more after `stop`, so that it leaves nothing undone."""

    def __init__(self, function: Callable[[], None], interval: float) -> None:
        self._function = function
        self._interval = interval
        monkey: Any = sys.modules.get("gevent.monkey")
        self._is_green = bool(monkey and monkey.is_module_patched("threading"))
        allocate = (
            monkey.get_original("_thread", "allocate_lock") if self._is_green else _thread.allocate_lock
        )
        self._running = allocate()

    def start(self) -> None:
        self._running.acquire()
        if self._is_green:
            # A patched thread is a greenlet, which a busy job would starve.
            self._join = sys.modules["gevent"].get_hub().threadpool.spawn(self._run).wait
        else:
            thread = threading.Thread(target=self._run, name="routines-heartbeat", daemon=True)
            thread.start()
            self._join = thread.join

    def stop(self) -> None:
        """Wait for the thread: under gevent, one that outlives the interpreter aborts the process."""
        if self._running.locked():
            self._running.release()
            self._join(_LONGEST_STOP)

    def _run(self) -> None:
        self._function()
        while not self._running.acquire(timeout=self._interval):
            self._function()
        self._running.release()
        self._function()
