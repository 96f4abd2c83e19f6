"""The time that this process has spent on tasks that take no turns, such as the application's own.

Jobs that wait behind those tasks in a queue get a window that is larger by that much.
"""

from collections import defaultdict
from collections.abc import Mapping
from typing import Any

_seconds: dict[str, float] = defaultdict(float)  # By queue.


def queue_of(request: Mapping[str, Any]) -> str:
    return (request.get("delivery_info") or {}).get("routing_key") or ""


def add_time(request: Mapping[str, Any], seconds: float) -> None:
    _seconds[queue_of(request)] += seconds


def take_time(queue: str) -> int:
    """Return the milliseconds since the last call."""
    return int(_seconds.pop(queue, 0) * 1000)
