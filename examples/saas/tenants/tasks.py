"""Tasks, steps and schedules. Celery discovers this module, and nothing else imports it."""

import asyncio

from celery import shared_task
from django.conf import settings
from saas import rt

from routines import PermanentError, Skip

from . import (
    imports,  # noqa: F401  It declares a flow.
    reminders,  # noqa: F401  It declares a task.
    schedules,  # noqa: F401  It declares the sources.
)
from .models import BillingRun, Digest, Holiday, Invoice, Order, Switch, TaskRun, Tenant


@shared_task
def count_tenants():
    return Tenant.objects.filter(is_active=True).count()


@shared_task
def close_books():
    TaskRun.objects.filter(status="SUCCESS").delete()


@shared_task
def mail_report(tenant_id):
    print(f"{tenant_id} has {Invoice.objects.filter(tenant=tenant_id).count()} invoices")


rt.allow("tenants.tasks.*")  # For the sources, and for periodic tasks made in the admin.


@rt.step("open-orders")
def open_orders(job, items, *, limit: int = 100):
    return list(Order.objects.filter(tenant=job.agent, is_shipped=False).values_list("pk", flat=True)[:limit])


@rt.step("ship")
def ship(job, items):
    Order.objects.filter(pk__in=items).update(is_shipped=True)


@rt.system(
    "digest", rrule="FREQ=WEEKLY;BYDAY=MO,TU,WE,TH,FR", start="2026-01-05T09:00", per_agent=True, local=True
)
def digest(job):
    """Runs on weekdays, at 09:00 where the tenant is."""
    today = job.slot.astimezone(job.tz).date()
    if Holiday.objects.filter(tenant=job.agent, date=today).exists():
        raise Skip("a holiday")
    Digest.objects.get_or_create(tenant_id=job.agent, date=today)


def is_billing_on():
    return not Switch.objects.filter(name="billing", is_on=False).exists()


def sum_up_billing(job):
    counts = {"billed": job.children.get("succeeded", 0), "failed": job.children.get("failed", 0)}
    BillingRun.objects.get_or_create(job_id=job.id, defaults=counts)


@rt.system(
    "billing",
    every=settings.PERIOD,
    per_agent=True,
    enabled=is_billing_on,
    then=sum_up_billing,
    ping_url=settings.PING_URL,
    sentry_monitor=settings.SENTRY_MONITOR,
)
def bill(job):
    tenant = Tenant.objects.get(pk=job.agent)
    if not tenant.has_card:
        raise PermanentError(f"{tenant.slug} has no card")
    # A job keeps its id when it is tried again, so nobody is billed twice.
    Invoice.objects.get_or_create(job_id=job.id, tenant=tenant)


rt.limit("warehouse", running=20)


@rt.system("export", every=settings.PERIOD, per_agent=True, limits=["warehouse"])
async def export_orders(job):
    """Tell the warehouse of each tenant's new orders. Many tenants wait on it at once, in one process."""
    new = Order.objects.filter(tenant=job.agent, pk__gt=job.memory.get("cursor", 0)).order_by("pk")
    async for order in new[:100]:
        await asyncio.sleep(0.05)  # Stands for a call to the warehouse's API.
        job.memory["cursor"] = order.pk  # Kept only if the whole run succeeds.
