import django.db.models.deletion
from django.db import migrations, models


def id_field():
    return models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")


def tenant_field():
    return models.ForeignKey(on_delete=django.db.models.deletion.CASCADE, to="tenants.tenant")


class Migration(migrations.Migration):
    dependencies = (("tenants", "0002_report"),)

    operations = (
        migrations.AddField("tenant", "tz", models.CharField(blank=True, db_default="", max_length=64)),
        migrations.CreateModel(
            "Holiday", [("id", id_field()), ("date", models.DateField()), ("tenant", tenant_field())]
        ),
        migrations.CreateModel(
            "Digest", [("id", id_field()), ("date", models.DateField()), ("tenant", tenant_field())]
        ),
    )
