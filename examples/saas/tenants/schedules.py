"""What should exist for each tenant. The rest of the project writes only to its database."""

from django.conf import settings
from saas import rt

from .models import Report, Tenant

_TENANTS = {"every": settings.SYNC_PERIOD, "edit_at": "the admin, under Tenants"}
PLANS = {"free": {"weight": 1, "limits": {}}, "pro": {"weight": 3, "limits": {"imports": {"running": 4}}}}


def tenant_ids():
    return Tenant.objects.values_list("pk", flat=True).iterator()


@rt.source("tenants", of="agents", **_TENANTS)
def tenants():
    for tenant in Tenant.objects.iterator():
        yield {
            "id": tenant.pk,
            "active": tenant.is_active,
            "tz": tenant.tz,
            "metadata": {"slug": tenant.slug},
            **PLANS[tenant.plan],
        }


@rt.source("orders", of="flows", **_TENANTS)
def orders():
    steps = ["open-orders", "log-count", "ship"]
    for tenant_id in tenant_ids():
        yield {"id": f"orders-{tenant_id}", "agent": tenant_id, "every": settings.PERIOD, "steps": steps}


@rt.source("reports", every=settings.SYNC_PERIOD, edit_at="the admin, under Tenants or Reports")
def reports():
    for tenant_id in tenant_ids():
        yield report(f"report-{tenant_id}", tenant_id, every=settings.PERIOD)
    yield from map(custom_report, Report.objects.filter(enabled=True).iterator())


def report(id, tenant_id, **timing):
    return {"id": id, "task": "tenants.tasks.mail_report", "args": [tenant_id], "agent": tenant_id, **timing}


def custom_report(row):
    return report(f"custom-report-{row.pk}", row.tenant_id, rrule=row.rrule, start=row.start, tz=row.tz)
