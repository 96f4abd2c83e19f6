"""The same project and tables as django-celery-beat's own scheduler gets, with `Routines(app)` added."""

import time

from routines import Routines

from .common import timed
from .django_peer import PeriodicTask, add_due, add_edited, app, edit  # noqa: F401

rt = Routines(app)
rt.allow("bench.*")


def time_an_edit():
    task = PeriodicTask.objects.get(name="due-0")
    task.args = '["edited"]'

    def save_and_wait():
        task.save(update_fields=["args", "date_changed"])
        while rt.require("due-0").args != ["edited"]:
            time.sleep(0.01)

    return timed(save_and_wait)


def counted_runs():
    return PeriodicTask.objects.filter(total_run_count=1).count()
