from django.http import JsonResponse
from django.views.decorators.csrf import csrf_exempt
from django.views.decorators.http import require_POST

from .models import Order, Tenant


@csrf_exempt
@require_POST
def sign_up(request, slug):
    """Add a tenant with one order. `has_card=no` makes one whose billing fails."""
    fields = {"has_card": request.POST.get("has_card") != "no"}
    tenant, _ = Tenant.objects.update_or_create(slug=slug, defaults=fields)
    Order.objects.create(tenant=tenant)
    return JsonResponse({"tenant": tenant.pk})
