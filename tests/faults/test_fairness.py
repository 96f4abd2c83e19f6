"""Windows and limits, on a real beat and worker."""

import os
import signal

import pytest

from tests.faults.shop import deploy, held, outcome, release
from tests.harness import wait_until

SOURCE = """
rt.limit("vendor", running=1)

@rt.step("nap")
def nap(job, items):
    record(what="nap", agent=job.agent, pid=os.getpid())
    time.sleep(0.05)
"""


@pytest.fixture(scope="module")
def shop(module_project):
    deploy(module_project, SOURCE).agents.save_many(["big", "small"])
    module_project.start(concurrency=2)
    wait_until(module_project.rt.store.roster.workers)
    return module_project


def test_a_small_agent_overtakes_a_big_one_that_fills_every_process(shop):
    def save(agent, count):
        flows = ({"id": f"{agent}-{n}", "at": 1, "agent": agent, "steps": ["nap"]} for n in range(count))
        shop.rt.flows.save_many(flow | {"missed": "all"} for flow in flows)

    save("big", 400)
    assert len({row["pid"] for row in shop.wait_for_records(10, agent="big")}) == 2
    save("small", 1)
    shop.wait_for_records(agent="small")

    assert len(shop.records(agent="big")) < 300
    shop.rt.agents.delete("big", with_routines=True)


def test_a_dead_workers_permit_comes_back_with_its_lease(shop):
    for id in ("killed", "next"):
        shop.rt.flows.save(id, steps=["hold"], limits=["vendor"], attempts=1)
    killed = shop.rt.flows.run("killed")
    pid = held(shop, killed)["pid"]
    waiting = shop.rt.flows.run("next")
    release(shop, waiting)
    wait_until(lambda: shop.rt.why("flow-next").summary == "It waits for the limit 'vendor'.")
    os.kill(pid, signal.SIGKILL)

    assert [outcome(shop, job) for job in (killed, waiting)] == [("failed", 1), ("succeeded", 1)]
