"""A reminder after sign-up, which can be moved and cancelled."""

from contextlib import suppress

from celery import shared_task
from saas import rt

from routines import Conflict

KEY = "sign-up"


@shared_task
def mail_reminder(slug):
    print(f"Reminding {slug} to finish setting up")


rt.allow("tenants.reminders.mail_reminder")


def remind(slug, delay="3d", *, move=False):
    """A second sign-up makes no second reminder, and a transaction that is rolled back makes none."""
    return rt.enqueue_on_commit(mail_reminder, args=[slug], agent=slug, delay=delay, key=KEY, replace=move)


def call_off(slug):
    if job := rt.jobs.by_key(mail_reminder, KEY, agent=slug):
        with suppress(Conflict):  # It has already ended.
            rt.jobs.cancel(job.id)
