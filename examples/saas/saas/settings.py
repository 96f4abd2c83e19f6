"""Settings for a developer's machine. The README lists the environment variables."""

import os
from pathlib import Path
from urllib.parse import unquote, urlsplit

from celery.schedules import crontab

SECRET_KEY = "only for this example"
ALLOWED_HOSTS = ["localhost", "127.0.0.1"]
INSTALLED_APPS = ["tenants", "usage"]
ROOT_URLCONF = "saas.urls"
DEFAULT_AUTO_FIELD = "django.db.models.BigAutoField"
TIME_ZONE = "Europe/Berlin"

if os.environ.get("SAAS_POSTGRES_URL"):
    _url = urlsplit(os.environ["SAAS_POSTGRES_URL"])
    _database = {
        "ENGINE": "django.db.backends.postgresql",
        "NAME": _url.path.removeprefix("/"),
        "USER": unquote(_url.username or ""),
        "PASSWORD": unquote(_url.password or ""),
        "HOST": _url.hostname,
        "PORT": _url.port,
        "CONN_MAX_AGE": 600,
    }
else:
    _database = {
        "ENGINE": "django.db.backends.sqlite3",
        "NAME": Path(__file__).parents[1] / "db.sqlite3",
        "OPTIONS": {"transaction_mode": "IMMEDIATE", "timeout": 30},  # Several processes write.
    }
DATABASES = {"default": _database}

# Seconds between the runs of the frequent schedules.
PERIOD = float(os.environ.get("SAAS_PERIOD", 10))

CELERY_BROKER_URL = os.environ.get("SAAS_BROKER_URL", "redis://localhost")
CELERY_TIMEZONE = TIME_ZONE
CELERY_TASK_ROUTES = ["saas.routing.route"]
CELERY_WORKER_SEND_TASK_EVENTS = True  # These two are for Flower.
CELERY_TASK_SEND_SENT_EVENT = True
CELERY_BEAT_SCHEDULE = {
    "count-tenants": {"task": "tenants.tasks.count_tenants", "schedule": PERIOD},
    "close-books": {"task": "tenants.tasks.close_books", "schedule": crontab(minute=0, hour=3)},
}
