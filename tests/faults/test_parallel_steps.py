"""Parallel steps, last functions and `job.acquire` on a real beat and worker."""

import pytest

from tests.faults.shop import deploy

pytestmark = pytest.mark.slow

SOURCE = """
import asyncio
TIMING = dict(every="daily", start="2199-01-01T00:00Z")
rt.limit("vendor", rate="5/0.5s")

@rt.step("load", each=True)
def load(job, item):
    if item == 3 and job.attempt == 1:
        die()
    return [item]

@rt.step("double", each=True)
async def double(job, item):
    await asyncio.sleep(0.01)
    return [2 * item]

@rt.step("total")
def total(job, items):
    record(what="total", items=items)

def close(job):
    record(what="close", children=job.children, attempt=job.attempt)
    if job.attempt == 1:
        die()

@rt.system("bill", agents=lambda: list("abc"), then=close, **TIMING)
def bill(job):
    if job.agent == "b" and job.attempt == 1:
        die()

@rt.system("pages", agents=lambda: list("abcdefgh"), limits=["vendor"], **TIMING)
async def pages(job):
    for page in range(3):
        if page:
            await job.acquire("vendor")
        record(what="request", moment=time.time())
"""


@pytest.fixture(scope="module")
def shop(module_project):
    deploy(module_project, SOURCE)
    module_project.start(concurrency=2)
    return module_project


def test_a_flow_goes_on_once_though_a_child_is_killed(shop):
    shop.rt.flows.save("import", steps=["load", "double", "total"])
    job = shop.rt.jobs.wait(shop.rt.run("flow-import", items=list(range(50))))
    assert (job.state, job.children) == ("succeeded", {"succeeded": 100})
    assert [row["items"] for row in shop.records(what="total")] == [list(range(0, 100, 2))]


def test_then_succeeds_once_though_an_agents_job_and_its_own_are_killed(shop):
    assert shop.rt.jobs.wait(shop.rt.run("system-bill")).state == "succeeded"
    closed = [(row["children"], row["attempt"]) for row in shop.records(what="close")]
    assert closed == [({"succeeded": 3}, 1), ({"succeeded": 3}, 2)]


def test_async_jobs_share_a_rate_by_request(shop):
    assert shop.rt.jobs.wait(shop.rt.run("system-pages")).state == "succeeded"
    moments = [row["moment"] for row in shop.records(what="request")]
    assert len(moments) == 24
    assert max(moments) - min(moments) > 1.5  # By starts alone, two periods would hold them all.
