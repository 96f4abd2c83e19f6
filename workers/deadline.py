"""One time limit for a whole HTTP exchange."""

import contextlib
import socket
import threading
import time
from typing import Any, Self


class Deadline:
    """Cuts the connections when time is up. httpx limits each read, which a dripping server outlasts."""

    def __init__(self, seconds: float) -> None:
        self._end = time.monotonic() + seconds
        self._sockets: list[socket.socket] = []
        self._timer = threading.Timer(seconds, self._cut)

    def __enter__(self) -> Self:
        self._timer.start()
        return self

    def __exit__(self, *exc_info: object) -> None:
        self._timer.cancel()
        self._timer.join()
        for connection in self._sockets:
            connection.close()

    def remaining(self) -> float:
        """Return the seconds left, or raise TimeoutError."""
        left = self._end - time.monotonic()
        if left <= 0:
            raise TimeoutError
        return left

    def trace(self, event: str, info: dict[str, Any]) -> None:
        """httpx's `trace` extension."""
        if event == "connection.connect_tcp.complete":
            # A duplicate, because starting TLS detaches the original.
            self._sockets.append(info["return_value"].get_extra_info("socket").dup())
            self.remaining()

    def _cut(self) -> None:
        for connection in self._sockets:
            with contextlib.suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)
