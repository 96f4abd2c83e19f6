"""Calls a function at intervals on a real thread, even where gevent or eventlet has patched threads."""

import _thread
import sys
import threading
from collections.abc import Callable
from typing import Any

_LONGEST_STOP = 10


class Ticker:
    """The function is called once more after `stop`, so that it leaves nothing undone.

    A patched thread would be a greenlet, which a job that blocks would starve.
    """

    def __init__(self, function: Callable[[], None], interval: float) -> None:
        self._function = function
        self._interval = interval
        gevent: Any = sys.modules.get("gevent.monkey")
        eventlet: Any = sys.modules.get("eventlet.patcher")
        self._is_gevent = bool(gevent and gevent.is_module_patched("threading"))
        self._threading: Any = eventlet.original("threading") if eventlet else threading
        lock = gevent.get_original("_thread", "allocate_lock") if self._is_gevent else self._threading.Lock
        self._running: _thread.LockType = lock()

    def start(self) -> None:
        self._running.acquire()
        if self._is_gevent:
            self._join = sys.modules["gevent"].get_hub().threadpool.spawn(self._run).wait
        else:
            thread = self._threading.Thread(target=self._run, name="routines-heartbeat", daemon=True)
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
