"""Starts processes, restarts those that die, and stops them in reverse order."""

import signal
import time
from collections import Counter
from collections.abc import Callable
from typing import Self

from routines.errors import Conflict

from .child import Child

POLL_SECONDS = 0.1
GRACE_SECONDS = 30
STEADY_AFTER_SECONDS = 60
MAX_EARLY_EXITS = 3


class Supervisor:
    """As a context manager, it takes over the stop signals and leaves no process behind."""

    def __init__(self, say: Callable[[str], None]) -> None:
        self._say = say
        self._children: list[Child] = []
        self._early_exits: Counter[str] = Counter()
        self._stop_requests = 0

    def __enter__(self) -> Self:
        signals = [signal.SIGINT, signal.SIGTERM]
        if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # as it is under nohup
            signals.append(signal.SIGHUP)
        self._handlers = {number: signal.signal(number, self._request_stop) for number in signals}
        return self

    def __exit__(self, *exc_info: object) -> None:
        if self.stopping:
            self._say("Stopping once the running jobs end. Ctrl-C again stops at once.")
        while self._children:
            self._stop(self._children.pop())
        for number, handler in self._handlers.items():
            signal.signal(number, handler)

    @property
    def stopping(self) -> bool:
        return self._stop_requests > 0

    def start(self, child: Child) -> None:
        child.start()
        self._children.append(child)

    def run_until(self, done: Callable[[], object]) -> None:
        """Keep the children alive until `done()` is true or a stop is asked for."""
        while not self.stopping and not done():
            for child in list(self._children):
                if child.exit_code is not None:
                    self._revive(child)
            time.sleep(POLL_SECONDS)

    def _request_stop(self, *_: object) -> None:
        self._stop_requests += 1

    def _revive(self, child: Child) -> None:
        child.kill()
        while child.held_back:
            self._say(child.held_back.popleft())
        if time.monotonic() - child.started_at > STEADY_AFTER_SECONDS:
            self._early_exits[child.name] = 0
        self._early_exits[child.name] += 1
        if self._early_exits[child.name] < MAX_EARLY_EXITS:
            self._say(f"{child.name} exited with status {child.exit_code}; starting it again.")
            child.start()
            return
        self._children.remove(child)
        problem = f"{child.name} exited {MAX_EARLY_EXITS} times in a row; its output is above"
        if child.essential:
            raise Conflict(problem)
        self._say(f"{problem}. Carrying on without it.")

    def _stop(self, child: Child) -> None:
        child.ask_to_stop()
        started = time.monotonic()
        while child.exit_code is None:
            # Even in a hurry, Redis gets a moment to write its file.
            grace = GRACE_SECONDS if self._stop_requests < 2 else 1
            if time.monotonic() - started > grace:
                break
            time.sleep(POLL_SECONDS / 5)
        child.kill()
