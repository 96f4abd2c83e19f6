"""Long work that a beat does a page at a time between ticks."""

import time
from collections.abc import Iterator

_SHARE = 0.25  # For each second that a beat which is never idle spends on slots.
_LONGEST_SLICE = 0.05


class Maintenance:
    def __init__(self) -> None:
        self._pending: dict[str, Iterator[object]] = {}
        self._credit = self._stopped_at = 0.0

    def __contains__(self, name: str) -> bool:
        return name in self._pending

    def add(self, name: str, pages: Iterator[object]) -> None:
        self._pending[name] = pages

    def work(self, *, is_idle: bool) -> bool:
        """Do a few pages of the tasks in turn, and return whether any work is left."""
        began = time.monotonic()
        earned = _LONGEST_SLICE / 10 if is_idle else self._credit + (began - self._stopped_at) * _SHARE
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
