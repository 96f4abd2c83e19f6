"""Windows and limits, on a real beat and worker."""

import os
import signal

import pytest

from tests.faults.shop import deploy, held, outcome, release, run_flow, trail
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


def test_a_limited_job_that_a_busy_worker_has_prefetched_goes_to_an_idle_one(shop):
    def taken():
        return sum(report["taken"] for report in shop.rt.store.roster.workers().values())

    long = [run_flow(shop, f"long-{n}", "hold") for n in range(2)]
    for job in long:
        held(shop, job)
    wait_until(lambda: [worker.active for worker in shop.rt.stats.workers()] == [2])
    before = taken()
    limited = [run_flow(shop, f"limited-{n}", "last", limits=["vendor"]) for n in range(3)]
    wait_until(lambda: taken() > before)

    idle = shop.worker(concurrency=1)
    # The last holds up no other, so it may stay with the busy worker.
    wait_until(lambda: sum(shop.rt.jobs.get(job).state == "succeeded" for job in limited) >= 2)
    assert {shop.rt.jobs.get(job).state for job in long} == {"running"}

    for job in long:
        release(shop, job)
    assert [outcome(shop, job) for job in limited] == [("succeeded", 1)] * 3
    wait_until(lambda: shop.rt.counters().get("duplicate"))
    assert [trail(shop, job) for job in limited] == [[("last", 1)]] * 3
    idle.kill()
