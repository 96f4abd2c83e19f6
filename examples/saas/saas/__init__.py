"""The project. It makes its Celery app first, so that `shared_task` uses it in every process."""

from .celery import app, rt

__all__ = ["app", "rt"]
