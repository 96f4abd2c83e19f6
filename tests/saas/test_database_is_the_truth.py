"""The example with 2,000 tenants on PostgreSQL, through faults for which it has no code of its own."""

import pytest

from tests.harness import PostgresServer, wait_until
from tests.saas.site import deployed

TENANTS = """
from datetime import UTC, datetime
from django.contrib.auth.models import User
from tenants.models import Report, Tenant

User.objects.create_superuser("staff")
tenants = Tenant.objects.bulk_create(Tenant(pk=f"t{n}", slug=f"t{n}") for n in range(1997))
Report.objects.bulk_create(Report(tenant=t, start=datetime(2027, 1, 4, 9, tzinfo=UTC)) for t in tenants[:100])
"""
ROLLBACK = """
from django.db import transaction
from tenants.models import Tenant

with transaction.atomic():
    Tenant.objects.create(pk="undone", slug="undone")
    Tenant.objects.filter(slug="t0").delete()
    transaction.set_rollback(True)
Tenant.objects.create(slug="after-rollback")
"""
IN_THE_ADMIN = """
from django.contrib.auth.models import User
from django.test import Client
from django_celery_beat.models import IntervalSchedule

client = Client(headers={{"host": "localhost"}})
client.force_login(User.objects.get())
interval = IntervalSchedule.objects.get_or_create(every=2, period="seconds")[0]
task = {{"name": {name!r}, "task": "tenants.tasks.count_tenants", "interval": interval.pk, "enabled": "on"}}
for path, form in [
    ("django_celery_beat/periodictask", task | {{"args": "[]", "kwargs": "{{}}"}}),
    ("tenants/tenant", {{"slug": {name!r}, "is_active": "on", "has_card": "on", "plan": "free"}}),
]:
    assert client.post(f"/admin/{{path}}/add/", form).url == f"/admin/{{path}}/"
"""


@pytest.fixture
def site(tmp_path):
    env = {"SAAS_PERIOD": 86_400, "SAAS_SYNC_PERIOD": "10s", "SENTRY_DSN": "", "SAAS_TRACE_FILE": ""}
    with PostgresServer(tmp_path) as postgres, deployed(tmp_path, postgres=postgres, env=env) as site:
        site.shell(TENANTS)
        for process in [site.beat(), site.worker(), site.web()]:
            process.wait_ready()
        yield site


def in_database(site):
    """Return what should exist: whether each agent is active, and each routine's status by id."""
    agents = dict(site.sql("SELECT id, is_active FROM tenants_tenant"))
    owners = {f"{kind}-{agent}": agent for agent in agents for kind in ("flow-orders", "report")}
    owners |= dict(site.sql("SELECT 'custom-report-' || id, tenant_id FROM tenants_report WHERE enabled"))
    routines = {id: "active" if agents[agent] else "inactive" for id, agent in owners.items()}
    routines["flow-import"] = "manual"  # A boot hook saves it.
    tasks = site.sql("SELECT name, enabled FROM django_celery_beat_periodictask")
    return agents, routines | {name: "active" if enabled else "disabled" for name, enabled in tasks}


def in_store(site):
    routines = {routine.id: routine.status for routine in site.rt.list() if routine.owner != "code"}
    return {agent.id: agent.active for agent in site.rt.agents.list()}, routines


def agree(site):
    __tracebackhide__ = True
    wanted = in_database(site)
    wait_until(lambda: in_store(site) == wanted, 90, what="the store to agree with the database", interval=1)
    wait_until(lambda: sources_level(site) == "ok", 60, what="healthy sources", interval=0.5)


def sources_level(site):
    return next(check.level for check in site.rt.health().checks if check.name == "sources")


def generations(site):
    """A routine's generation changes if its timer is reset, or if it is retired and comes back."""
    return {routine.id: routine.generation for routine in site.rt.list(kind="flow")}


def wait_for_another_run(site, name):
    def runs():
        return site.sql(f"SELECT total_run_count FROM django_celery_beat_periodictask WHERE name = '{name}'")

    before = runs()
    wait_until(lambda: runs() > before, 60, interval=0.2)


@pytest.mark.slow
def test_the_store_follows_the_database_through_every_fault(site):
    site.shell(IN_THE_ADMIN.format(name="first"))
    agree(site)
    assert site.rt.agents.list(limit=1).total == 2001
    site.wait_for_job("first")
    before = generations(site)

    site.shell(ROLLBACK)
    agree(site)
    assert (site.rt.agents.get("undone"), site.rt.agents.get("t0").active) == (None, True)

    site.sql("UPDATE tenants_tenant SET is_active = false WHERE slug LIKE 't1%'")
    site.sql("UPDATE tenants_report SET enabled = false WHERE id % 2 = 0")
    site.sql("UPDATE django_celery_beat_periodictask SET enabled = false")
    agree(site)

    site.redis.kill()
    assert site.post("/tenants/while-redis-was-down").status_code == 200
    site.shell(IN_THE_ADMIN.format(name="second"))
    site.redis.start()
    agree(site)
    wait_for_another_run(site, "second")

    site.postgres.kill()
    wait_until(
        lambda: site.rt.sources.get("tenants").error and site.rt.sources.get("django-celery-beat").error
    )
    assert sources_level(site) == "failure"
    site.postgres.start()
    site.shell("from tenants.models import Tenant; Tenant.objects.create(slug='after-restart')")
    agree(site)
    wait_for_another_run(site, "second")
    assert before.items() <= generations(site).items()

    site.redis.client.flushall()
    agree(site)
    wait_for_another_run(site, "second")
    assert site.rt.jobs.wait(site.rt.run("flow-orders-t0"), timeout=60).state == "succeeded"
    assert "0 missing, 0 drifted, 0 orphaned, 0 invalid" in site.cli("flows", "reconcile-schedules")
