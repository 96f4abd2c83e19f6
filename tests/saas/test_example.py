"""examples/saas on a real beat, worker and web server."""

import pytest

from tests.harness import wait_until
from tests.harness.archives import traces


def test_flows_run_for_active_tenants(site):
    def shipped():
        return dict(site.sql("SELECT tenant_id, is_shipped FROM tenants_order WHERE id <= 3"))

    wait_until(lambda: shipped() == {"ada": True, "bob": False, "cy": True})


def test_the_per_agent_schedule_bills_each_active_tenant(site):
    for tenant in ("ada", "cy"):
        job = site.wait_for_job("system-billing", agent=tenant)
        assert site.sql(f"SELECT tenant_id FROM tenants_invoice WHERE job_id = '{job.id}'") == [(tenant,)]
    assert site.sql("SELECT id FROM tenants_invoice WHERE tenant_id = 'bob'") == []


def test_plain_tasks_pass_through_the_router_and_the_base_class(site):
    def runs(routine):
        job = site.wait_for_job(routine)
        statement = f"SELECT name, queue, status FROM tenants_taskrun WHERE task_id = '{job.id}'"
        return wait_until(lambda: site.sql(statement))

    assert runs("beat-count-tenants") == [("tenants.tasks.count_tenants", "celery", "SUCCESS")]
    assert runs("report-ada") == [("tenants.tasks.mail_report", "mail", "SUCCESS")]


def test_a_tenant_that_the_web_process_saves_is_scheduled(site):
    di = site.post("/tenants/di").json()["tenant"]

    assert site.wait_for_job(f"report-{di}")
    wait_until(
        lambda: site.sql(f"SELECT is_shipped FROM tenants_order WHERE tenant_id = '{di}'") == [(True,)]
    )


@pytest.mark.slow
def test_a_tenant_that_takes_a_deleted_ones_slug_starts_clean_and_the_old_one_can_be_erased(site):
    old = site.post("/tenants/flo", has_card="no").json()["tenant"]
    site.wait_for_job("system-billing", "failed", agent=old)
    site.shell("from tenants.models import Tenant; Tenant.objects.get(slug='flo').delete()")
    new = site.post("/tenants/flo").json()["tenant"]

    site.wait_for_job("system-billing", agent=new)
    assert site.rt.jobs.list(agent=new, routine="system-billing", state="failed").total == 0

    wait_until(lambda: not site.rt.agents.require(old).source)
    assert "Erased the agent, 2 routines" in site.cli("agents", "erase", old, "--yes")
    assert traces(old, site.redis.client) == []


def test_a_reusable_apps_schedule_runs(site):
    wait_until(lambda: site.rt.get("system-usage") and site.rt.agents.get("cy"))

    assert site.rt.jobs.wait(site.rt.run("system-usage")).state == "succeeded"


def test_a_job_that_fails_for_good_reaches_sentry_and_opentelemetry(site):
    ed = site.post("/tenants/ed", has_card="no").json()["tenant"]
    job = site.wait_for_job("system-billing", "failed", agent=ed)

    def events():
        return [event for event in site.sentry.received("event") if event["tags"].get("job") == job.id]

    def spans():
        return [span for span in site.spans("system-billing") if span["attributes"]["job"] == job.id]

    (event,), (span,) = wait_until(events), wait_until(spans)
    assert (event["transaction"], event["tags"]["agent"]) == ("system-billing", ed)
    assert event["exception"]["values"][0]["value"] == "ed has no card"
    assert (span["status"]["status_code"], span["attributes"]["agent"]) == ("ERROR", ed)
    site.post("/tenants/ed")


def test_flower_would_hear_of_jobs_being_sent_and_succeeding(site):
    heard = {}

    def hear(event):
        heard.setdefault(event.get("uuid"), set()).add(event["type"])

    with site.rt.app.connection() as connection:
        receiver = site.rt.app.events.Receiver(connection, handlers={"*": hear})
        for _ in receiver.itercapture(limit=2000, timeout=30):
            if whole := [id for id, kinds in heard.items() if {"task-sent", "task-succeeded"} <= kinds]:
                break

    assert site.rt.jobs.get(whole[0])


def test_the_command_line_finds_the_project(site):
    site.wait_for_job("flow-orders-ada")

    assert "flow-orders-ada" in site.cli("list")
