"""Settings for a developer's machine. The README lists the environment variables."""

import os
from pathlib import Path
from urllib.parse import unquote, urlsplit

from celery.schedules import crontab

SECRET_KEY = "only for this example"
ALLOWED_HOSTS = ["localhost", "127.0.0.1"]
INSTALLED_APPS = [
    "django.contrib.admin",
    "django.contrib.auth",
    "django.contrib.contenttypes",
    "django.contrib.messages",
    "django.contrib.sessions",
    "django.contrib.staticfiles",
    "django_celery_beat",
    "routines.django",
    "tenants",
    "usage",
]
MIDDLEWARE = [
    "django.contrib.sessions.middleware.SessionMiddleware",
    "django.middleware.csrf.CsrfViewMiddleware",
    "django.contrib.auth.middleware.AuthenticationMiddleware",
    "django.contrib.messages.middleware.MessageMiddleware",
]
TEMPLATES = [
    {
        "BACKEND": "django.template.backends.django.DjangoTemplates",
        "APP_DIRS": True,
        "OPTIONS": {
            "context_processors": [
                "django.template.context_processors.request",
                "django.contrib.auth.context_processors.auth",
                "django.contrib.messages.context_processors.messages",
            ]
        },
    }
]
STATIC_URL = "static/"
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
SYNC_PERIOD = os.environ.get("SAAS_SYNC_PERIOD", "1m")

# Where billing reports its runs.
PING_URL = os.environ.get("SAAS_PING_URL")
SENTRY_MONITOR = "billing" if os.environ.get("SENTRY_DSN") else None

CELERY_BROKER_URL = os.environ.get("SAAS_BROKER_URL", "redis://localhost")
CELERY_BEAT_SCHEDULER = "django_celery_beat.schedulers:DatabaseScheduler"  # From before. It may stay.
CELERY_TIMEZONE = TIME_ZONE
CELERY_TASK_ROUTES = ["saas.routing.route"]
CELERY_WORKER_SEND_TASK_EVENTS = True  # These two are for Flower.
CELERY_TASK_SEND_SENT_EVENT = True
CELERY_BEAT_SCHEDULE = {
    "count-tenants": {"task": "tenants.tasks.count_tenants", "schedule": PERIOD},
    "close-books": {"task": "tenants.tasks.close_books", "schedule": crontab(minute=0, hour=3)},
}
