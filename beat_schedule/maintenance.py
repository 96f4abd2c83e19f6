"""Long work that a beat does a page at a time between ticks."""

import time
from collections.abc import Iterator

# For each second that a beat which is never idle spends on slots. Only retention has to keep pace with them.
_SHARE, _URGENT_SHARE = 0.03, 0.25
_LONGEST_SLICE = 0.05


class Maintenance:
    def __init__(self) -> None:
        self._pending: dict[str, Iterator[object]] = {}
        self._urgent: set[str] = set()
        self._credit = self._stopped_at = 0.0

    def __contains__(self, name: str) -> bool:
        return name in self._pending

    def add(self, name: str, pages: Iterator[object], *, is_urgent: bool = False) -> None:
        self._pending[name] = pages
        if is_urgent:
            self._urgent.add(name)

    def work(self, *, is_idle: bool) -> bool:
        """Do a few pages of the tasks in turn, and return whether any work is left."""
        began = time.monotonic()
        share = _SHARE if self._urgent.isdisjoint(self._pending) else _URGENT_SHARE
        earned = _LONGEST_SLICE / 10 if is_idle else self._credit + (began - self._stopped_at) * share
        end = began + min(earned, _LONGEST_SLICE)
        while self._pending and time.monotonic() < end:
            name = next(iter(self._pending))
            pages = self._pending.pop(name)  # One that raises is dropped, and its owner starts it again.
            for _ in pages:
                self._pending.setdefault(name, pages)
                break
        self._stopped_at = time.monotonic()
        self._credit = end - self._stopped_at
        return bool(self._pending)
