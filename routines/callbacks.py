"""Calls the application's functions so that none can hold up a beat's tick, or another function."""

import logging
import threading
import time
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future, wait
from contextlib import AbstractContextManager, ExitStack
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeVar

from celery import Celery

from routines.errors import InvalidInput
from routines.model.checks import error_text
from routines.model.words import span

Result = TypeVar("Result")
logger = logging.getLogger("routines")

LONGEST_QUEUE = 1000
_FAILING_AT = 3
_FAILURES_COUNT_FOR = 900  # Seconds. A function that is seldom called must not fail health for ever.
_LOG_EVERY = 60
_WAIT_SHARE = 0.1  # Seconds in each second that a tick may spend waiting for answers.


class _Call(NamedTuple):
    function: Callable[[], Any]
    key: object
    future: "Future[Any]"


@dataclass
class _Queue:
    """One function's calls, of which the first is running, and how its latest went."""

    timeout: float
    calls: deque[_Call] = field(default_factory=deque)
    asked: _Call | None = None
    began: float = 0
    took: float = 0
    failures: int = 0
    error: str = ""
    failed_at: float = float("-inf")
    logged_at: float = float("-inf")


class Callbacks:
    """Until `start`, as in workers and under the test clock, functions are simply called.

    After it, each name has a queue, and a thread while that holds calls. Every call is then made inside
    the context managers that `wrappers` make. An error is logged, and counts as the answer None.
    """

    def __init__(self, app: Celery) -> None:
        self.wrappers: list[Callable[[], AbstractContextManager[object]]] = []
        self._app = app
        self._timeout: float | None = None
        self._queues: dict[str, _Queue] = {}
        self._lock = threading.RLock()
        self._waited = self._waited_since = 0.0

    def start(self, timeout: float) -> None:
        """Use threads from now on. A call hangs once it has taken `timeout` seconds."""
        self._timeout = timeout

    def submit(
        self, name: str, function: Callable[[], Result], *, key: object = None, timeout: float | None = None
    ) -> "Future[Result | None]":
        """Queue a call, unless one with this key is queued already. A full queue drops it, as a failure."""
        call = _Call(function, key, Future())
        if self._timeout is None:
            call.future.set_result(self._call(name, _Queue(0), function, []))
            return call.future
        with self._lock:
            queue = self._queues.setdefault(name, _Queue(timeout or self._timeout))
            if key is not None and (same := next((c for c in queue.calls if c.key == key), None)):
                return same.future
            if len(queue.calls) >= LONGEST_QUEUE:
                _note_failure(name, queue, f"a call was dropped, as {LONGEST_QUEUE:,} are waiting")
                call.future.set_result(None)
                return call.future
            if not queue.calls:
                queue.began = time.monotonic()
                # An executor's threads are joined at exit, so one that hung would keep the beat alive.
                threading.Thread(target=self._drain, args=[name, queue], name=name, daemon=True).start()
            queue.calls.append(call)
        return call.future

    def ask(self, name: str, function: Callable[[], Result], *, key: object = None) -> Result | None:
        """Return the function's answer, or None until a later `ask` with the same key can collect it."""
        if self._timeout is None:
            return self.submit(name, function).result()
        with self._lock:
            queue = self._queues.setdefault(name, _Queue(self._timeout))
            call = queue.asked
            if is_new := call is None or (call.future.done() and call.key != key):
                call = queue.asked = _Call(function, key, self.submit(name, function))
        assert call
        if is_new and queue.took < _WAIT_SHARE / 2:
            self._wait_briefly(call.future)
        if call.key != key or not call.future.done():
            return None
        queue.asked = None
        answer: Result | None = call.future.result()
        return answer

    def problems(self) -> list[str]:
        """Describe each function that hangs or keeps failing."""
        now, found = time.monotonic(), []
        with self._lock:
            for name, queue in self._queues.items():
                if queue.calls and now - queue.began > queue.timeout:
                    found.append(f"{name} has not returned for {span((now - queue.began) * 1000)}")
                elif queue.failures >= _FAILING_AT and now - queue.failed_at < _FAILURES_COUNT_FOR:
                    found.append(f"{name} failed {queue.failures:,} times in a row: {queue.error[:200]}")
        return found

    def _wait_briefly(self, future: "Future[Any]") -> None:
        """Most functions answer at once, and their slots should not be a second late for want of that."""
        began = time.monotonic()
        if began - self._waited_since > 1:
            self._waited, self._waited_since = 0, began
        wait([future], max(_WAIT_SHARE - self._waited, 0))
        self._waited += time.monotonic() - began

    def _drain(self, name: str, queue: _Queue) -> None:
        self._app.set_current()
        with self._lock:
            call: _Call | None = queue.calls[0]
        while call:
            future, answer = call.future, self._call(name, queue, call.function, self.wrappers)
            with self._lock:
                queue.took, queue.began = time.monotonic() - queue.began, time.monotonic()
                queue.calls.popleft()
                call = queue.calls[0] if queue.calls else None
            future.set_result(answer)

    def _call(
        self, name: str, queue: _Queue, function: Callable[[], Result], wrappers: list[Any]
    ) -> Result | None:
        try:
            answer = call_inside(wrappers, function)
        except BaseException as error:
            if self._timeout is None and not isinstance(error, Exception):
                raise  # The caller's own thread is being stopped.
            _note_failure(name, queue, error_text(error), None if isinstance(error, InvalidInput) else error)
            return None
        queue.failures = 0
        return answer


def call_inside(wrappers: list[Any], function: Callable[[], Result]) -> Result:
    """Call a function inside the context managers that the wrappers make."""
    with ExitStack() as stack:
        for wrapper in wrappers:
            stack.enter_context(wrapper())
        return function()


def name_of(function: Callable[..., object]) -> str:
    """Return a function's dotted name, or its class's if it has none."""
    named = function if hasattr(function, "__qualname__") else type(function)
    return f"{named.__module__}.{named.__qualname__}"


def _note_failure(name: str, queue: _Queue, text: str, error: BaseException | None = None) -> None:
    now = time.monotonic()
    queue.failures = queue.failures + 1 if now - queue.failed_at < _FAILURES_COUNT_FOR else 1
    queue.error, queue.failed_at = text, now
    if now - queue.logged_at > _LOG_EVERY:
        queue.logged_at = now
        logger.error("%s failed: %s", name, text, exc_info=error)
