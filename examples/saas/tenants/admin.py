from django.contrib import admin

from .models import Report, Switch, Tenant

admin.site.register([Tenant, Report, Switch])
