"""The model that holds the dashboard's two permissions."""

from django.contrib.contenttypes.models import ContentTypeManager
from django.db import migrations


class Migration(migrations.Migration):  # type: ignore[misc]
    initial = True
    dependencies = (("contenttypes", "0002_remove_content_type_name"),)
    operations = (
        migrations.CreateModel(
            name="Dashboard",
            fields=[],
            options={
                "proxy": True,
                "default_permissions": ("view", "change"),
                "verbose_name": "dashboard",
                "verbose_name_plural": "dashboard",
            },
            bases=("contenttypes.contenttype",),
            managers=[("objects", ContentTypeManager())],
        ),
    )
