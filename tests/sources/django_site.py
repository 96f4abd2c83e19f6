"""A Django project with django-celery-beat and its admin: its settings and its Celery app."""

import os
from urllib.parse import urlsplit

from celery import Celery

from routines import Routines

SECRET_KEY, ALLOWED_HOSTS, TIME_ZONE = "test", ["*"], "Europe/Paris"
ROOT_URLCONF = "tests.sources.django_urls"
INSTALLED_APPS = [
    *(f"django.contrib.{name}" for name in ("admin", "auth", "contenttypes", "sessions", "messages")),
    "django_celery_beat",
]
MIDDLEWARE = [
    "django.contrib.sessions.middleware.SessionMiddleware",
    "django.contrib.auth.middleware.AuthenticationMiddleware",
    "django.contrib.messages.middleware.MessageMiddleware",
]
_PROCESSORS = [
    "django.template.context_processors.request",
    "django.contrib.auth.context_processors.auth",
    "django.contrib.messages.context_processors.messages",
]
TEMPLATES = [
    {
        "BACKEND": "django.template.backends.django.DjangoTemplates",
        "APP_DIRS": True,
        "OPTIONS": {"context_processors": _PROCESSORS},
    }
]
SESSION_COOKIE_AGE = 10**9  # The test clock is years ahead.
STATIC_URL = "/static/"
if (_url := urlsplit(os.environ["SITE_DATABASE"])).scheme:
    _database = {"NAME": "postgres", "USER": _url.username, "HOST": _url.hostname, "PORT": _url.port}
    DATABASES = {"default": {"ENGINE": "django.db.backends.postgresql", **_database}}
else:
    _options = {"init_command": "PRAGMA synchronous=OFF", "transaction_mode": "IMMEDIATE"}
    DATABASES = {"default": {"ENGINE": "django.db.backends.sqlite3", "NAME": _url.path, "OPTIONS": _options}}

app = Celery("site", broker=os.environ.get("SITE_BROKER", "nowhere://"))
app.conf.beat_schedule = {"coded": {"task": "site.coded", "schedule": 3600}}
rt = Routines(app)
rt.allow("site.tasks.*")
ran = []


@app.task(name="site.tasks.note", bind=True)
def note(self, *args, **kwargs):
    ran.append((self.request.periodic_task_name, *args, *kwargs.items()))


@app.task(name="site.coded")
def coded():
    pass
