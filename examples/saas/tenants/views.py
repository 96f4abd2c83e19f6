import logging

from django.http import JsonResponse
from django.shortcuts import get_object_or_404
from django.views.decorators.csrf import csrf_exempt
from django.views.decorators.http import require_POST

from routines import InvalidInput, StoreUnavailable

from . import imports, reminders
from .models import Import, Order, Tenant


@csrf_exempt
@require_POST
def sign_up(request, slug):
    """Add a tenant with one order. `has_card=no` makes one whose billing fails."""
    fields = {"has_card": request.POST.get("has_card") != "no"}
    tenant, _ = Tenant.objects.update_or_create(slug=slug, defaults=fields)
    Order.objects.create(tenant=tenant)
    try:
        reminders.remind(slug)
    except StoreUnavailable as error:  # The sign-up matters more than its reminder.
        logging.getLogger(__name__).warning("No reminder was set for %s: %s", tenant.pk, error)
    return JsonResponse({"tenant": tenant.pk})


@csrf_exempt
@require_POST
def reminder(request, slug):
    """Move the tenant's reminder to `delay` from now or, with no delay, cancel it."""
    if "delay" not in request.POST:
        reminders.call_off(slug)
        return JsonResponse({"job": None})
    try:
        return JsonResponse({"job": reminders.remind(slug, request.POST["delay"], move=True)})
    except InvalidInput as error:
        return JsonResponse({"error": str(error)}, status=400)


@csrf_exempt
@require_POST
def upload(request, slug):
    """Import as many orders as `rows` says."""
    rows = request.POST.get("rows", "")
    if not (rows.isdecimal() and 0 < int(rows[:8]) <= 1_000_000):
        return JsonResponse({"error": "rows: must be from 1 to 1,000,000"}, status=400)
    made = Import.objects.create(tenant=get_object_or_404(Tenant, slug=slug), rows=int(rows))
    return JsonResponse({"job": imports.start(made)})
