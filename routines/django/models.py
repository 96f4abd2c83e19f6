"""Django hangs permissions, and entries of the admin's index, on a model."""

from django.contrib.contenttypes.models import ContentType


class Dashboard(ContentType):  # type: ignore[misc]
    """A proxy needs no table, and unlike an unmanaged model it does not break `dumpdata`."""

    class Meta:
        proxy = True
        default_permissions = ("view", "change")
        verbose_name = verbose_name_plural = "dashboard"
