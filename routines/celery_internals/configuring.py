"""Changing a setting so that the change is what Celery then reads."""

from celery import Celery
from celery.utils.text import match_case


def override_setting(app: Celery, name: str, value: object) -> None:
    """Before Celery 5.7, a name with the app's namespace, as in Django's settings, outranks a plain one."""
    conf = app.conf
    conf[name] = value
    if conf[name] is not value:
        conf[match_case(conf.prefix + name, conf.prefix)] = value
