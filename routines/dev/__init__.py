"""`routines up`: beat, a worker, the dashboard and a private Redis under one supervisor."""

from .folder import running_app, state_folder
from .private_redis import adopt_private_redis, private_redis_url

__all__ = ["adopt_private_redis", "private_redis_url", "running_app", "state_folder"]
