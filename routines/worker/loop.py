"""The event loop of a worker's process. It lasts as long as the process, so that jobs can share clients."""

import asyncio
import os
import threading
import time
from collections.abc import Awaitable, Coroutine
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

from routines.errors import RoutinesError
from routines.signals import logger

Result = TypeVar("Result")

_THREAD = "routines-loop"
_MOST_THREADS = 100  # For plain functions and store calls that async jobs wait on.
_loops: dict[int, asyncio.AbstractEventLoop] = {}  # By process, as a fork has no thread to run its parent's.
_lock = threading.Lock()


def event_loop() -> asyncio.AbstractEventLoop:
    """Return the loop, for a thread that is going to wait on it."""
    if is_on_loop():
        raise RoutinesError("an async job cannot wait for another job to run in its own process")
    with _lock:
        if os.getpid() not in _loops:
            loop = _loops[os.getpid()] = asyncio.new_event_loop()
            loop.set_default_executor(ThreadPoolExecutor(_MOST_THREADS, "routines-step"))
            threading.Thread(target=_keep_running, args=(loop,), name=_THREAD, daemon=True).start()
        return _loops[os.getpid()]


def _keep_running(loop: asyncio.AbstractEventLoop) -> None:
    """Without its loop, the process would hold its jobs' leases and never end them."""
    while True:
        try:
            loop.run_forever()
        except (
            SystemExit,
            KeyboardInterrupt,
        ):  # asyncio lets these out of any task. Its awaiter gets them too.
            logger.warning("A task tried to end the event loop, which goes on", exc_info=True)


class LoopWatch:
    """Tells another thread, which looks now and then, whether a task is blocking the loop."""

    def __init__(self) -> None:
        self.is_turning = True
        self._has_answered = True
        self._looked = time.monotonic()

    def look(self) -> tuple[float, asyncio.Task[Any] | None]:
        """Return the seconds for which it has been blocked since the last look, and by which task."""
        last, self._looked, loop = self._looked, time.monotonic(), event_loop()
        self.is_turning, self._has_answered = self._has_answered, False
        if not self.is_turning:
            return self._looked - last, asyncio.current_task(loop)
        loop.call_soon_threadsafe(setattr, self, "_has_answered", True)
        return 0, None


def is_on_loop() -> bool:
    return threading.current_thread().name == _THREAD


def wait_on_loop(awaitable: Awaitable[Result]) -> Result:
    async def wait() -> Result:
        return await awaitable

    future = asyncio.run_coroutine_threadsafe(wait(), event_loop())
    try:
        return future.result()
    finally:
        future.cancel()  # A time limit may have ended the wait.


def run_here(body: Coroutine[Any, Any, None]) -> None:
    """Run a coroutine that never suspends. So one body serves plain jobs and async ones."""
    try:
        body.send(None)
    except StopIteration:
        return
    raise RoutinesError("a job that is not async tried to wait on the event loop")
