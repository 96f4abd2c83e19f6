"""Stopping work on a real prefork worker: by `terminate`, and by a warm shutdown."""

import signal

import pytest

from tests.faults.shop import deploy, held, outcome, release, run, run_flow, run_task, trail
from tests.harness import wait_until

SOURCE = """
import asyncio
TIMING = dict(every="daily", start="2199-01-01T00:00Z", attempts=1, agents=lambda: list("abcd"))

def run_away(job):
    record(what="runaway", id=job.id, routine=job.routine)
    while True:
        time.sleep(0.05)

@rt.system("plain", pack=4, **TIMING)
def plain_pack(job):
    record(what="began", routine=job.routine, agent=job.agent)
    if job.agent == "b":
        run_away(job)

@rt.system("thread", **TIMING)
async def stubborn(job):
    record(what="began", routine=job.routine, agent=job.agent)
    if job.agent != "b":
        return await asyncio.sleep(4)
    record(what="runaway", id=job.id, routine=job.routine)
    while True:
        try:
            await asyncio.sleep(60)
        except asyncio.CancelledError:
            pass

@rt.system("loop", **TIMING)
async def blocker(job):
    if job.agent == "b":
        run_away(job)
    await asyncio.sleep(0.2)

@rt.system("many", pack=2, **TIMING | {"agents": lambda: [f"{n:02}" for n in range(60)]})
async def many(job):
    record(what="many", agent=job.agent, pid=os.getpid())
    while job.agent == "00" and not Path("go").exists():
        await asyncio.sleep(0.05)
    await asyncio.sleep(0.1)
"""


@pytest.fixture(scope="module")
def shop(module_project):
    deploy(module_project, SOURCE)
    module_project.start(concurrency=2)
    return module_project


def test_terminate_stops_a_step_or_a_task_also_after_a_cancel(shop):
    flow, task = run_flow(shop, "runaway", "first", "hold", "last"), run_task(shop, "t", "late", args=[True])
    for job in (flow, task):
        held(shop, job)
    shop.rt.jobs.cancel(flow)
    for job in (flow, task):
        assert shop.rt.jobs.cancel(job, terminate=True) == [job]
    assert [outcome(shop, job) for job in (flow, task)] == [("cancelled", 1)] * 2
    again = shop.rt.jobs.retry(flow)
    release(shop, again)
    assert outcome(shop, again) == ("succeeded", 1)
    assert trail(shop, again) == [("hold", 1), ("last", 1)]


@pytest.mark.slow
@pytest.mark.parametrize("name", ["plain", "thread", "loop"])
def test_terminate_costs_the_others_of_a_pack_nothing(shop, name):
    parent = run(shop, routine := f"system-{name}")
    (runaway,) = shop.wait_for_records(what="runaway", routine=routine)
    shop.rt.jobs.cancel(runaway["id"], terminate=True)
    assert outcome(shop, runaway["id"])[0] == "cancelled"
    assert outcome(shop, parent)[0] == "partial"
    others = [job for job in shop.rt.jobs.list(parent=parent) if job.agent != "b"]
    assert [(job.state, job.attempts) for job in others] == [("succeeded", 1)] * 3
    if name != "loop":  # Jobs that shared a blocked loop have to begin again.
        assert sorted(row["agent"] for row in shop.records(what="began", routine=routine)) == list("abcd")


@pytest.mark.slow
def test_on_a_warm_shutdown_a_flow_hands_over_and_a_pack_takes_no_more(project):
    deploy(project, SOURCE)
    project.start(concurrency=2)
    worker = project.processes[1]
    job = run_flow(project, "long", "hold", "last", attempts=1)
    held(project, job)
    parent = run(project, "system-many")
    project.wait_for_records(what="many", agent="02")
    worker.send_signal(signal.SIGTERM)
    worker.wait_for_log("Warm shutdown")
    release(project, job)
    wait_until(lambda: project.rt.jobs.counts()["running"] == 1)
    assert len(project.records(what="many")) < 60
    (project.folder / "go").touch()
    assert worker.wait() == 0
    assert trail(project, job) == [("hold", 1)]
    project.worker()
    assert (outcome(project, job), outcome(project, parent)[0]) == (("succeeded", 1), "succeeded")
    assert trail(project, job) == [("hold", 1), ("last", 1)]
    assert len(project.records(what="many")) == 60
