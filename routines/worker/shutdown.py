"""Tells a worker's pool processes that a warm shutdown has begun. Celery tells only the main one."""

import mmap
from collections.abc import Callable
from functools import cache, partial

from billiard.heap import Arena

_flag = mmap.mmap(-1, 1)  # Made before the pool forks, so its processes share it.


def set_shutting_down(is_so: bool) -> None:
    _flag[0] = is_so


def is_shutting_down() -> bool:
    return bool(_flag[0])


@cache
def share_with_spawned() -> Callable[[], None]:
    """Return a function for a spawned process to call. It inherits no memory, so the flag moves to a file."""
    arena = Arena(1)
    arena.buffer[0] = _flag[0]
    _move_flag(arena)
    return partial(_move_flag, arena)


def _move_flag(arena: Arena) -> None:
    global _flag
    _flag = arena.buffer
