"""A link to the dashboard in the admin's index."""

from typing import Any

from django.contrib import admin
from django.urls import NoReverseMatch, path, reverse
from django.views.generic import RedirectView

from routines.django.models import Dashboard


@admin.register(Dashboard)
class DashboardAdmin(admin.ModelAdmin):  # type: ignore[misc]
    def get_urls(self) -> list[Any]:
        to_dashboard = RedirectView.as_view(pattern_name="routines:dashboard")
        return [path("", to_dashboard, name="routines_dashboard_changelist")]

    def has_module_permission(self, request: Any) -> bool:
        try:
            reverse("routines:dashboard")
        except NoReverseMatch:  # The project has installed the app for its command and checks alone.
            return False
        return bool(super().has_module_permission(request))
