from secrets import token_hex

from django.core.exceptions import ValidationError
from django.db import models
from saas import rt

from routines import InvalidInput, StoreUnavailable


def new_id():
    return token_hex(8)


class Tenant(models.Model):
    """A customer. Its primary key is its id as an agent, as another customer may take its slug one day."""

    id = models.SlugField(primary_key=True, default=new_id, editable=False)
    slug = models.SlugField(db_index=False)
    is_active = models.BooleanField(default=True)
    has_card = models.BooleanField(default=True)
    tz = models.CharField(max_length=64, blank=True, db_default="")
    plan = models.CharField(
        max_length=8, choices=[("free", "Free"), ("pro", "Pro")], db_default="free", default="free"
    )

    class Meta:
        constraints = (models.UniqueConstraint(fields=["slug"], name="one_tenant_a_slug"),)

    def __str__(self):
        return self.slug


class Holiday(models.Model):
    """A day on which a customer wants no digest."""

    tenant = models.ForeignKey(Tenant, models.CASCADE)
    date = models.DateField()


class Digest(models.Model):
    tenant = models.ForeignKey(Tenant, models.CASCADE)
    date = models.DateField()


class Report(models.Model):
    """A report that a customer has scheduled in a calendar widget."""

    tenant = models.ForeignKey(Tenant, models.CASCADE)
    rrule = models.CharField(max_length=500, default="FREQ=WEEKLY")
    start = models.DateTimeField()
    tz = models.CharField(max_length=64, default="UTC")
    enabled = models.BooleanField(default=True)

    def clean(self):
        """A form shows a bad rule, before `put` would raise for it."""
        try:
            rt.preview("report", rrule=self.rrule, start=self.start, tz=self.tz)
        except InvalidInput as error:
            raise ValidationError(str(error)) from None
        except StoreUnavailable:
            pass  # The rule was read before the store was asked.


class Order(models.Model):
    tenant = models.ForeignKey(Tenant, models.CASCADE)
    is_shipped = models.BooleanField(default=False)
    reference = models.CharField(max_length=64, unique=True, null=True, blank=True)


class Import(models.Model):
    """It stands for an uploaded file of orders."""

    tenant = models.ForeignKey(Tenant, models.CASCADE)
    rows = models.PositiveIntegerField()
    loaded = models.PositiveIntegerField(default=0)


class BillingRun(models.Model):
    job_id = models.CharField(max_length=64, unique=True)
    billed = models.PositiveIntegerField()
    failed = models.PositiveIntegerField()


class Invoice(models.Model):
    tenant = models.ForeignKey(Tenant, models.CASCADE)
    job_id = models.CharField(max_length=64, unique=True)


class Switch(models.Model):
    """A feature that staff can turn off. With no row, it is on."""

    name = models.SlugField(primary_key=True)
    is_on = models.BooleanField(default=True)


class TaskRun(models.Model):
    task_id = models.CharField(max_length=64)
    name = models.CharField(max_length=200)
    queue = models.CharField(max_length=200)
    status = models.CharField(max_length=20)
