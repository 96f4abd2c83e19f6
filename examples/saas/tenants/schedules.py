"""What should exist for each tenant. The rest of the project writes only to its database."""

from django.conf import settings
from saas import rt

from .models import Report, Tenant

_TENANTS = {"every": settings.SYNC_PERIOD, "edit_at": "the admin, under Tenants"}


def slugs():
    return Tenant.objects.values_list("slug", flat=True).iterator()


@rt.source("tenants", of="agents", **_TENANTS)
def tenants():
    for tenant in Tenant.objects.iterator():
        yield {"id": tenant.slug, "active": tenant.is_active, "tz": tenant.tz}


@rt.source("orders", of="flows", **_TENANTS)
def orders():
    steps = ["open-orders", "log-count", "ship"]
    for slug in slugs():
        yield {"id": f"orders-{slug}", "agent": slug, "every": settings.PERIOD, "steps": steps}


@rt.source("reports", every=settings.SYNC_PERIOD, edit_at="the admin, under Tenants or Reports")
def reports():
    for slug in slugs():
        yield report(f"report-{slug}", slug, every=settings.PERIOD)
    yield from map(custom_report, Report.objects.filter(enabled=True).iterator())


def report(id, slug, **timing):
    return {"id": id, "task": "tenants.tasks.mail_report", "args": [slug], "agent": slug, **timing}


def custom_report(row):
    return report(f"custom-report-{row.pk}", row.tenant_id, rrule=row.rrule, start=row.start, tz=row.tz)
