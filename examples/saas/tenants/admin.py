from django.contrib import admin

from .models import Holiday, Report, Switch, Tenant

admin.site.register([Tenant, Holiday, Report, Switch])
