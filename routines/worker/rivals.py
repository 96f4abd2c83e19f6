"""Tells a pack whether any other work waits for its worker. Only the worker's main process sees what arrives.

Messages of one fan-out that arrive in a row have the same number. Anything else moves the number on.
"""

import mmap
from collections.abc import Sequence
from contextlib import suppress
from typing import Any
from weakref import WeakSet

from routines.celery_internals.requests import is_held_back, may_prefetch_more
from routines.model.states import Kind
from routines.worker.header import Header

ROW = "routines_row"  # The field of a request that has its number.
_current = memoryview(mmap.mmap(-1, 8)).cast("Q")  # Made before the pool forks, so its processes share it.


class Rivals:
    """Numbers the messages that a worker's main process receives."""

    def __init__(self) -> None:
        self._routine: str | None = None
        self._others: WeakSet[Any] = WeakSet()  # They may wait for their ETA or their `rate_limit`.
        self._queues: Sequence[str] = ()

    def note(self, consumer: Any, request: Any, header: Header | None) -> None:
        routine = header.routine if header and header.kind == Kind.AGENT else None
        if routine is None:
            self._others.add(request)
        is_calm = routine and may_prefetch_more(consumer) and not self._holds_other_back()
        if not is_calm or routine != self._routine:
            _current[0] += 1
        self._routine = routine
        if is_calm:
            request.request_dict[ROW] = _current[0]

    def note_queues(self, queues: Sequence[str]) -> None:
        """A worker that is told to stop reading a queue must not go on fetching its jobs."""
        if not set(self._queues) <= set(queues):
            _current[0] += 1
        self._queues = queues

    def _holds_other_back(self) -> bool:
        with suppress(KeyError):  # There are no more.
            while not is_held_back(request := self._others.pop()):
                pass
            self._others.add(request)
            return True
        return False


def is_unrivalled(row: int | None) -> bool:
    """Say whether nothing but more of its own fan-out has come since the message with this number."""
    return row == _current[0]
