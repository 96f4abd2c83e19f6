"""Tells a pack whether any other work waits for its worker. Only the worker's main process sees what arrives.

Messages of one fan-out that arrive in a row have the same number. Anything else moves the number on.
"""

import mmap
import time
from typing import Any

from routines.celery_internals.requests import may_prefetch_more
from routines.model.states import Kind
from routines.worker.header import Header

ROW = "routines_row"  # The field of a request that has its number.
_current = memoryview(mmap.mmap(-1, 8)).cast("Q")  # Made before the pool forks, so its processes share it.


class Rivals:
    """Numbers the messages that a worker's main process receives."""

    def __init__(self) -> None:
        self._routine: str | None = None
        self._last_eta = 0.0

    def note(self, consumer: Any, request: Any, header: Header | None) -> None:
        routine = header.routine if header and header.kind == Kind.AGENT else None
        if routine is None or routine != self._routine:
            _current[0] += 1
        self._routine = routine
        if request.eta:
            self._last_eta = max(self._last_eta, request.eta.timestamp())
        # Work may also wait unseen: in the broker, or for its time.
        if routine and may_prefetch_more(consumer) and time.time() > self._last_eta:
            request.request_dict[ROW] = _current[0]
        elif routine:
            _current[0] += 1


def is_unrivalled(row: int | None) -> bool:
    """Say whether nothing but more of its own fan-out has come since the message with this number."""
    return row == _current[0]
