"""An import of many orders, in chunks that run side by side."""

from saas import rt

from .models import Import, Order

CHUNK = 100

rt.limit("imports", running=1, per_agent=True)  # The free plan's. See `PLANS`.


@rt.on_boot
def save_flow():
    rt.flows.save("import", steps=["split-import", "load-chunk", "total-import"], limits=["imports"])


def start(upload):
    return rt.flows.run("import", items=[upload.pk], agent=upload.tenant_id, key=upload.pk)


@rt.step("split-import")
def split(job, items):
    upload = Import.objects.get(pk=items[0])
    return [
        {"upload": upload.pk, "first": first, "end": min(first + CHUNK, upload.rows)}
        for first in range(0, upload.rows, CHUNK)
    ]


@rt.step("load-chunk", each=True)
def load(job, item):
    """Each row has a reference of its own, so a chunk that is tried again loads nothing twice."""
    rows = range(item["first"], item["end"])
    orders = (
        Order(tenant_id=job.agent, reference=f"{item['upload']}-{row}", is_shipped=True) for row in rows
    )
    Order.objects.bulk_create(orders, ignore_conflicts=True)
    return [{"upload": item["upload"], "rows": len(rows)}]


@rt.step("total-import")
def total(job, items):
    Import.objects.filter(pk=items[0]["upload"]).update(loaded=sum(item["rows"] for item in items))
