from django.db import migrations, models

from tenants.models import new_id


def copy_slugs(apps, _):
    apps.get_model("tenants", "Tenant").objects.update(slug=models.F("id"))


class Migration(migrations.Migration):
    dependencies = (("tenants", "0003_local_time"),)

    operations = (
        migrations.RenameField("tenant", "slug", "id"),
        migrations.AlterField(
            "tenant",
            "id",
            models.SlugField(default=new_id, editable=False, primary_key=True, serialize=False),
        ),
        migrations.AddField(
            "tenant", "slug", models.SlugField(db_index=False, default=""), preserve_default=False
        ),
        migrations.RunPython(copy_slugs, migrations.RunPython.noop),
        migrations.AddConstraint(
            "tenant", models.UniqueConstraint(fields=["slug"], name="one_tenant_a_slug")
        ),
    )
