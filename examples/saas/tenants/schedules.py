"""What runs for each tenant."""

from django.conf import settings
from saas import rt


def schedule_tenant(tenant):
    """Make the store agree with the tenant's row. Saving what is already there moves no timer."""
    slug, every = tenant.slug, settings.PERIOD
    rt.agents.save(slug, active=tenant.is_active)
    rt.flows.save(f"orders-{slug}", agent=slug, every=every, steps=["open-orders", "log-count", "ship"])
    rt.register(f"report-{slug}", "tenants.tasks.mail_report", args=[slug], agent=slug, every=every)
