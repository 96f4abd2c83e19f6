"""examples/saas on a real beat, worker and web server."""

from tests.harness import wait_until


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
