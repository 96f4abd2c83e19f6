from functools import partial

from django.apps import AppConfig
from django.db import transaction
from django.db.models.signals import post_delete, post_save
from saas import rt


def sync_soon(**_):
    """Without this, a tenant's edit would apply at the sources' next interval."""
    transaction.on_commit(lambda: rt.sync("tenants", "orders", "reports"))


def apply_report(instance, signal, **_):
    """The page that follows the save shows the new schedule."""
    from .schedules import custom_report

    row = custom_report(instance)
    if signal is post_save and instance.enabled:
        transaction.on_commit(partial(rt.sources.put, "reports", [row]))
    else:
        transaction.on_commit(partial(rt.sources.drop, "reports", [row["id"]]))


class TenantsConfig(AppConfig):
    name = "tenants"

    def ready(self):
        for signal in (post_save, post_delete):
            signal.connect(sync_soon, sender="tenants.Tenant")
            signal.connect(apply_report, sender="tenants.Report")
