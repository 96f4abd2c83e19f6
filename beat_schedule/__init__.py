"""The Celery beat scheduler. It is installed as `routines_beat`."""

from .scheduler import RoutinesScheduler

__all__ = ["RoutinesScheduler"]
