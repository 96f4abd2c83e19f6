"""The Celery settings that the ready-made app and its demo share."""

import os

from celery import Celery

from routines import verify_certificates
from routines.dev import private_redis_url


def make_celery(name: str, **settings: object) -> Celery:
    url = os.environ.get("ROUTINES_URL", "").strip() or private_redis_url()
    app = Celery(name, broker=verify_certificates(url))
    app.conf.update(
        task_ignore_result=True,  # the job records hold the outcomes
        worker_prefetch_multiplier=1,  # a slow feed must not hold back the jobs fetched with it
        worker_send_task_events=True,  # for Flower, as is the next
        task_send_sent_event=True,
        **settings,
    )
    return app
