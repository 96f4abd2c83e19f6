from django.apps import AppConfig
from django.db import transaction
from django.db.models.signals import post_delete, post_save
from saas import rt


def sync_soon(**_):
    """Without this, an edit would apply at the sources' next interval."""
    transaction.on_commit(lambda: rt.sync("tenants", "orders", "reports"))


class TenantsConfig(AppConfig):
    name = "tenants"

    def ready(self):
        for model in ("tenants.Tenant", "tenants.Report"):
            post_save.connect(sync_soon, sender=model)
            post_delete.connect(sync_soon, sender=model)
