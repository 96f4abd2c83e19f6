"""The Celery app, as Celery's guide to Django makes it, and the one line that adds the library."""

import os

from celery import Celery

from routines import Routines

from . import telemetry

os.environ.setdefault("DJANGO_SETTINGS_MODULE", "saas.settings")
telemetry.start()

app = Celery("saas", task_cls="saas.base_task:AuditedTask")
app.config_from_object("django.conf:settings", namespace="CELERY")
app.autodiscover_tasks()
rt = Routines(app)
