"""The ready-made Celery app, its built-in steps and its demo. Installed as `routines_workers`."""
