"""Flows whose one parallel step does the work that the peers' jobs do."""

from routines import Routines
from routines.model.batches import batched
from routines.model.limits import MOST_ITEMS

from . import tally
from .common import make_app

app = make_app()
rt = Routines(app)


@rt.step("work", each=True)
async def work(job, item):
    await tally.async_work()
    return [item]


def send(count):
    rt.flows.save("work", steps=["work"])
    return [
        rt.flows.run("work", items=items, agent=f"agent-{number}")
        for number, items in enumerate(batched(range(count), MOST_ITEMS))
    ]


def outcomes(*ids):
    return [rt.jobs.wait(id).state for id in ids]
