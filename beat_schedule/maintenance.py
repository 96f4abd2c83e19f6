"""Long work that a beat does a page at a time between ticks."""

import time
from collections.abc import Iterator

_LONGEST_NEGLECT = 0.1  # Seconds. A beat that is never idle still does a page this often.


class Maintenance:
    def __init__(self) -> None:
        self._pending: dict[str, Iterator[object]] = {}
        self._last_page = 0.0

    def __contains__(self, name: str) -> bool:
        return name in self._pending

    def add(self, name: str, pages: Iterator[object]) -> None:
        self._pending[name] = pages

    def work(self, *, is_idle: bool) -> bool:
        """Do one page of the task whose turn it is, and return whether any work is left."""
        if self._pending and (is_idle or time.monotonic() - self._last_page > _LONGEST_NEGLECT):
            name = next(iter(self._pending))
            pages = self._pending.pop(name)  # One that raises is dropped, and its owner starts it again.
            for _ in pages:
                self._pending.setdefault(name, pages)
                break
            self._last_page = time.monotonic()
        return bool(self._pending)
