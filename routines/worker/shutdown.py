"""Tells a worker's pool processes that a warm shutdown has begun. Celery tells only the main one."""

import mmap

_flag = mmap.mmap(-1, 1)  # Made before the pool forks, so its processes share it.


def set_shutting_down(is_so: bool) -> None:
    _flag[0] = is_so


def is_shutting_down() -> bool:
    return bool(_flag[0])
