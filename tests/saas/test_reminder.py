"""The sign-up reminder of examples/saas."""

import pytest

from tests.harness import wait_until

pytestmark = pytest.mark.slow

TASK = "tenants.reminders.mail_reminder"


def test_a_reminder_can_be_moved_and_cancelled(site):
    for slug in ("rem-a", "rem-a", "rem-b"):
        site.post(f"/tenants/{slug}")
    moved, cancelled = (site.rt.jobs.by_key(TASK, "sign-up", agent=slug) for slug in ("rem-a", "rem-b"))
    assert (moved.state, (moved.slot - moved.created_at).days) == ("waiting", 3)

    assert site.post("/tenants/rem-a/reminder", delay="soon").status_code == 400
    site.post("/tenants/rem-a/reminder", delay="0.2s")
    site.post("/tenants/rem-b/reminder")

    assert site.rt.jobs.wait(moved.id).state == "succeeded"
    assert site.rt.jobs.get(cancelled.id).state == "cancelled"
    runs = f"SELECT task_id, queue FROM tenants_taskrun WHERE name = '{TASK}'"
    assert wait_until(lambda: site.sql(runs)) == [(moved.id, "mail")]


def test_a_transaction_that_is_rolled_back_enqueues_nothing(site):
    site.shell(
        "from django.db import transaction\n"
        "from tenants.reminders import remind\n"
        "with transaction.atomic():\n"
        "    remind('rem-c')\n"
        "    transaction.set_rollback(True)\n"
    )

    assert site.rt.jobs.by_key(TASK, "sign-up", agent="rem-c") is None
