from django.http import JsonResponse
from django.views.decorators.http import require_POST
from saas import rt

from .models import Order, Tenant
from .schedules import schedule_tenant


@require_POST
def sign_up(request, slug):
    """Add a tenant with one order. `has_card=no` makes one whose billing fails."""
    fields = {"has_card": request.POST.get("has_card") != "no"}
    tenant, _ = Tenant.objects.update_or_create(slug=slug, defaults=fields)
    Order.objects.create(tenant=tenant)
    schedule_tenant(tenant)
    return JsonResponse({"tenant": slug, "next_run": rt.require(f"flow-orders-{slug}").next_run})
