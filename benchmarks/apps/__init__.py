"""One Celery app for each contender. Each runs in processes of its own, never in the benchmark's."""
