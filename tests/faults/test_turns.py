"""Turns and packs on real beats and workers, judged by the order of events and by who was charged."""

import os
import signal
from collections import Counter

import pytest

from tests.faults.shop import deploy, outcome
from tests.harness import NEVER, wait_until

SOURCE = f"""
import asyncio
TIMING = dict(every="daily", start={NEVER!r})
def numbers(count):
    return lambda: [f"{{n:03}}" for n in range(count)]

@app.task(name="own", shared=False)
def own():
    record(what="own")
    time.sleep(0.02)
    if not Path("enough").exists():
        own.delay()

@rt.system("quick", agents=numbers(150), **TIMING)
def quick(job):
    record(what="quick")

@rt.system("slow", agents=numbers(8), **TIMING)
def slow(job):
    hold(job)

@rt.step("gather")
async def gather(job, items):
    record(what="gather", agent=job.agent, pid=os.getpid())
    while not Path("gathered").exists():
        await asyncio.sleep(0.02)

@rt.system("wait", agents=numbers(40), attempts=1, **TIMING)
async def wait(job):
    record(what="wait", agent=job.agent, pid=os.getpid(), pack=job._attempt.record.get("pack"))
    while not Path("go").exists():
        await asyncio.sleep(0.02)

@rt.system("blocked", agents=numbers(30), attempts=1, timeout=1, **TIMING)
async def blocked(job):
    await asyncio.sleep(0.1)
    if job.agent == "003":
        time.sleep(1.5)
    for _ in range(3):
        await asyncio.sleep(0.05)

rt.limit("vendor", rate="5/0.3s")

@rt.system("paced", agents=numbers(30), limits=["vendor"], **TIMING)
async def paced(job):
    record(what="paced", at=time.monotonic())
"""


@pytest.fixture(scope="module")
def shop(module_project):
    deploy(module_project, SOURCE, routines_lease=10)
    module_project.start(concurrency=2)
    wait_until(lambda: module_project.rt.store.link.fields("readers"))
    return module_project


def children(shop, parent):
    return Counter((job.state, job.attempts) for job in shop.rt.jobs.list(parent=parent))


def test_a_fan_out_passes_the_apps_own_backlog_in_a_few_of_its_lengths(shop):
    for _ in range(50):
        shop.app.send_task("own")
    assert outcome(shop, shop.rt.run("system-quick")) == ("succeeded", 1)
    (shop.folder / "enough").touch()

    rows = [row["what"] for row in shop.records()]
    meanwhile = rows[rows.index("quick") : len(rows) - rows[::-1].index("quick")]
    assert 0 < meanwhile.count("own") < 6 * 50  # At a message for each process, it would be 75 lengths.


def test_async_flows_that_fall_due_one_at_a_time_share_a_process(shop):
    for number in range(12):
        shop.rt.agents.save(number)
        shop.rt.flows.save(number, at=shop.rt.store.link.now() / 1000, agent=number, steps=["gather"])
        shop.wait_for_records(number + 1, what="gather")
    (shop.folder / "gathered").touch()
    wait_until(lambda: not shop.rt.jobs.counts()["running"])


def test_a_job_that_blocks_the_loop_past_its_timeout_is_the_only_one_charged(shop):
    parent = shop.rt.run("system-blocked")
    assert outcome(shop, parent)[0] == "partial"
    assert children(shop, parent) == {("succeeded", 1): 29, ("failed", 1): 1}
    assert [job.agent for job in shop.rt.jobs.list(parent=parent, state="failed")] == ["003"]


def test_a_rate_holds_by_the_jobs_own_clocks(shop):
    assert outcome(shop, shop.rt.run("system-paced")) == ("succeeded", 1)
    starts = sorted(row["at"] for row in shop.records(what="paced"))
    assert min(sixth - first for first, sixth in zip(starts, starts[5:], strict=False)) >= 0.299


@pytest.mark.parametrize(
    "stop",
    [
        "kill",
        "cold",
        pytest.param("soft", marks=pytest.mark.slow),
    ],
)
def test_a_pack_that_is_stopped_runs_again_in_halves_and_costs_no_attempt(project, stop):
    deploy(project, SOURCE, worker_soft_shutdown_timeout=0.5 if stop == "soft" else 0)
    _, worker = project.start(concurrency=1)
    parent = project.rt.run("system-wait")
    project.wait_for_records(40, what="wait")
    if stop == "kill":
        worker.kill()
    else:
        os.kill(worker.pid, signal.SIGQUIT)
        worker.wait(60)
    project.worker(concurrency=2)

    again = project.wait_for_records(60, what="wait")[40:]
    assert max(Counter(row["pack"] for row in again).values()) <= 20
    (project.folder / "go").touch()
    assert outcome(project, parent) == ("succeeded", 1)
    assert children(project, parent) == {("succeeded", 1): 40}


@pytest.mark.slow
def test_a_pool_that_scales_itself_is_given_enough_to_grow(project):
    deploy(project, SOURCE, routines_lease=10)
    project.beat()
    project.worker("--autoscale=8,1", concurrency=1)
    project.rt.run("system-slow")
    assert len({row["pid"] for row in project.wait_for_records(8, what="hold", timeout=60)}) == 8


STOPPED_WHILE_SENDING = """
from celery.signals import after_task_publish
app.conf.beat_schedule = {os.environ.get("ENTRY", "new"): {"task": "plain", "schedule": 1}}

@after_task_publish.connect
def stop(**_):
    if "ENTRY" in os.environ:
        os.kill(os.getpid(), signal.SIGTERM)
"""


def test_a_beat_that_is_told_to_stop_first_records_what_it_has_sent(project):
    rt = deploy(project, STOPPED_WHILE_SENDING)
    project.beat(env={"ENTRY": "old"}).wait(60)
    (job,) = rt.jobs.list(routine="beat-old")
    assert job.state == "queued"

    project.beat()
    wait_until(lambda: rt.get("beat-old") is None)
    project.worker()
    assert outcome(project, job.id) == ("succeeded", 1)


TEN_FAN_OUTS = f"""
async def nothing(job): ...
for number in range(10):
    rt.system(f"each-{{number}}", per_agent=True, every="daily", start={NEVER!r})(nothing)
"""


@pytest.mark.slow
def test_ten_large_fan_outs_run_on_a_small_redis(project, own_redis):
    own_redis.client.config_set("maxmemory", "25mb")
    rt = deploy(project, TEN_FAN_OUTS, routines_lease=10)
    rt.agents.save_many(f"agent-{n}" for n in range(20_000))
    project.start(concurrency=2)
    for number in range(10):
        rt.run(f"system-each-{number}")
    wait_until(lambda: rt.counters().get("job:succeeded") == 200_010, 300, interval=1)
