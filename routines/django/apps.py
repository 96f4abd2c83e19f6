"""The app's configuration."""

from django.apps import AppConfig
from django.core import checks

from routines.django.checks import check_project


class RoutinesConfig(AppConfig):  # type: ignore[misc]
    name = "routines.django"
    label = "routines"
    verbose_name = "Routines"

    def ready(self) -> None:
        checks.register(check_project, "routines")
