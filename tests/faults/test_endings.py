"""However a run on a prefork worker ends, its job reaches an end state and blocks nothing."""

import os
import signal

import pytest

from tests.faults.shop import (
    LEASE,
    deploy,
    held,
    outcome,
    release,
    repairs,
    run_flow,
    run_task,
    trail,
    watch_for,
)
from tests.harness import wait_until
from tests.harness.lockstep import frozen_alone

SOURCE = """
from celery.signals import worker_process_init
from routines.store.fan_outs import FanOuts

@rt.step("die")
def die_step(job, items):
    note("die", job)
    die()

@rt.step("hog")
def hog(job, items, *, seconds: int):
    note("hog", job)
    ctypes.PyDLL(None).sleep(seconds)  # PyDLL keeps the GIL.

@rt.step("deaf")
def deaf(job, items):
    signal.signal(signal.SIGUSR1, signal.SIG_IGN)
    hold(job)

@rt.step("fail")
def fail(job, items):
    note("fail", job, at=time.time())
    raise OSError("no luck")

@rt.step("refuse")
def refuse(job, items, *, permanent: bool):
    note("refuse", job, at=time.time())
    raise PermanentError("never") if permanent else RetryAfter(0.3)

@rt.system("pair", every="daily", start="2199-01-01T00:00Z", agents=lambda: ["ada", "bob"])
def pair(job):
    if job.agent == "bob":
        hold(job)

rt.allow("ghost")

@app.task(name="limited", rate_limit="15/m")
def limited():
    note("last", current_job())

rt.allow(limited)

@rt.system("digest", every="daily", start="2199-01-01T00:00Z", agents=lambda: range(600), pack=200)
def digest(job):
    record(what="digest", agent=job.agent)

def list_agents(self, id, *rest, write=FanOuts.list_agents, **more):
    totals = write(self, id, *rest, **more)
    if not Path(f"listed-{id}").exists() and totals[0] == 500:
        Path(f"listed-{id}").touch()
        die()
    return totals

@worker_process_init.connect  # The test's own process imports this too, and must not be killed by it.
def lay_trap(**_):
    FanOuts.list_agents = list_agents

@rt.backlog("warm", attempts=2, retry_delay=0.1)
def warm(job, item):
    if item == "poison":
        die()
    if item == "hold" and not Path("killed").exists():
        hold(job)
    record(what="item", item=item)
"""


@pytest.fixture(scope="module")
def shop(module_project):
    deploy(module_project, SOURCE, routines_target_wait=1)
    module_project.start(concurrency=3)
    return module_project


def test_a_killed_child_is_repaired_once_and_its_flow_resumes(shop):
    beat, before = shop.processes[0], repairs(shop).get("expired lease", 0)
    job = run_flow(shop, "killed", "first", "hold", "last", retry_delay="1h")
    release(shop, job, attempt=2)
    os.kill(held(shop, job)["pid"], signal.SIGKILL)

    assert outcome(shop, job) == ("succeeded", 2)
    assert trail(shop, job) == [("first", 1), ("hold", 1), ("hold", 2), ("last", 2)]
    assert repairs(shop)["expired lease"] == before + 1
    assert beat.logs().count(f"Repaired: expired lease (routine flow-killed, job {job})") == 1


def test_a_terminated_childs_job_returns_without_back_off(shop):
    job = run_flow(shop, "terminated", "hold", retry_delay="1h")
    release(shop, job, attempt=2)
    os.kill(held(shop, job)["pid"], signal.SIGTERM)

    assert outcome(shop, job) == ("succeeded", 2)


def test_a_job_that_keeps_killing_its_worker_fails_and_the_next_slot_runs(shop):
    shop.rt.flows.save("poison", every=0.2, steps=["die"], attempts=2, max_runs=2)
    job = shop.wait_for_records(routine="flow-poison")[0]["id"]

    assert outcome(shop, job) == ("failed", 2)
    assert shop.wait_for_records(2, routine="flow-poison", attempt=1)[1]["id"] != job
    assert outcome(shop, shop.records(routine="flow-poison")[-1]["id"]) == ("failed", 2)


@pytest.mark.parametrize("seconds", [2 * LEASE, pytest.param(60, marks=pytest.mark.slow)])
def test_a_job_that_holds_the_gil_keeps_its_lease(shop, seconds):
    job = run_flow(shop, "hog", {"use": "hog", "seconds": seconds})

    assert shop.rt.jobs.wait(job, seconds + 30).state == "succeeded"
    assert trail(shop, job) == [("hog", 1)]


@pytest.mark.slow
def test_a_job_that_ignores_the_soft_time_limit_is_killed(shop):
    job = run_flow(shop, "deaf", "deaf", timeout=0.2, attempts=1)

    assert outcome(shop, job) == ("failed", 1)
    assert "time limit" in shop.rt.jobs.get(job).error


@pytest.mark.parametrize("terminate", [False, True])
def test_a_revoked_job_is_cancelled(shop, terminate):
    job = run_flow(shop, "revoked", "hold", "last")
    held(shop, job)
    shop.app.control.revoke(job, terminate=terminate)

    if not terminate:  # Or the signal might find the child idle, and take the next test's job with it.
        wait_until(lambda: shop.rt.jobs.get(job).stopping)
        release(shop, job)
    assert outcome(shop, job) == ("cancelled", 1)


def test_a_message_that_expires_in_the_queue_ends_its_job(shop):
    blockers = [run_flow(shop, "blocker", "hold") for _ in range(3)]
    for blocker in blockers:
        held(shop, blocker)
    job = run_task(shop, "brief", "plain", options={"expires": 0.2})
    watch_for(shop, 0.3)
    for blocker in blockers:
        release(shop, blocker)

    assert outcome(shop, job) == ("expired", 0)


def test_the_same_message_during_and_after_the_run_starts_nothing(shop):
    def deliver_again(job, task, kind, routine):
        refused = shop.rt.counters().get("duplicate", 0)
        shop.app.send_task(task, task_id=job, headers={"routines": ["celery", kind, routine]})
        wait_until(lambda: shop.rt.counters().get("duplicate", 0) > refused)

    messages = [
        (run_flow(shop, "twice", "hold"), "routines.run_flow", "flow", "flow-twice"),
        (run_task(shop, "twice", "late", args=[True]), "late", "task", "twice"),
    ]
    for job, *message in messages:
        held(shop, job)
        deliver_again(job, *message)
        release(shop, job)
        assert outcome(shop, job) == ("succeeded", 1)
        deliver_again(job, *message)
        assert trail(shop, job) == [("hold", 1)]


def test_a_task_that_waits_for_its_rate_limit_is_not_lost(shop):
    before = repairs(shop)
    jobs = [run_task(shop, "limited", "limited") for _ in range(2)]

    assert [outcome(shop, job) for job in jobs] == [("succeeded", 1)] * 2
    assert repairs(shop) == before


def test_the_slot_after_ten_failures_fires(shop):
    shop.rt.flows.save("failing", every=0.1, steps=["fail"], attempts=1, max_runs=11)
    last = shop.wait_for_records(11, routine="flow-failing")[-1]

    assert outcome(shop, last["id"]) == ("failed", 1)
    assert shop.rt.get("flow-failing").streaks["failed"].count == 11


def test_retries_back_off_unless_the_error_is_permanent_or_names_a_delay(shop):
    backing_off = run_flow(shop, "backing-off", "first", "fail", retry_delay=0.3)
    delayed = run_flow(shop, "delayed", {"use": "refuse", "permanent": False}, retry_delay="1h")
    permanent = run_flow(shop, "permanent", {"use": "refuse", "permanent": True})

    assert outcome(shop, backing_off) == outcome(shop, delayed) == ("failed", 3)
    assert outcome(shop, permanent) == ("failed", 1)
    assert trail(shop, backing_off) == [("first", 1), ("fail", 1), ("fail", 2), ("fail", 3)]
    first, second, third = (row["at"] for row in shop.records(id=backing_off, what="fail"))
    assert second - first >= 0.3
    assert third - second >= 0.6


def test_a_cancelled_flow_stops_after_its_step_and_can_be_retried(shop):
    job = run_flow(shop, "cancelled", "hold", "last")
    held(shop, job)
    shop.rt.jobs.cancel(job)
    release(shop, job)
    shop.rt.jobs.wait(job)
    again = shop.rt.jobs.retry(job)

    assert [outcome(shop, id) for id in (job, again)] == [("cancelled", 1), ("succeeded", 1)]
    assert (trail(shop, job), trail(shop, again)) == ([("hold", 1)], [("last", 1)])


def test_a_task_that_no_worker_knows_is_rejected(shop):
    job = run_task(shop, "ghost", "ghost")

    assert outcome(shop, job) == ("rejected", 0)
    assert shop.rt.get("ghost").streaks["rejected"].reason == "unknown task: ghost"


def test_a_parent_is_settled_though_its_last_child_vanished(shop):
    parent = shop.rt.run("system-pair")
    child = shop.wait_for_records(what="hold", routine="system-pair")[0]["id"]
    shop.rt.store.link.call("HDEL", "jobs", child)
    release(shop, child)

    assert outcome(shop, parent) == ("partial", 1)
    assert shop.rt.jobs.get(parent).children == {"succeeded": 1, "lost": 1}
    assert repairs(shop)["unsettled parent"] == 1


def test_a_fan_out_killed_halfway_gives_each_agent_one_job(shop):
    parent = shop.rt.run("system-digest")

    assert outcome(shop, parent) == ("succeeded", 2)
    assert sorted(int(row["agent"]) for row in shop.records(what="digest")) == list(range(600))


def test_a_killed_pass_frees_its_lock_and_a_poison_item_dies_alone(shop):
    shop.rt.backlogs.push("warm", [1, "hold", 2, "poison", 3])
    stuck = shop.wait_for_records(what="hold", routine="backlog:warm")[0]
    lock = shop.rt.backlogs.get("warm").current_pass
    assert (lock.id, lock.worker) == (stuck["id"], shop.processes[1].node_name)

    (shop.folder / "killed").touch()
    os.kill(stuck["pid"], signal.SIGKILL)

    wait_until(lambda: shop.rt.backlogs.get("warm").current_pass is None, 40)
    assert {row["item"] for row in shop.records(what="item")} == {1, 2, 3, "hold"}
    assert [dead.item for dead in shop.rt.backlogs.dead("warm")] == ["poison"]


def test_a_superseded_attempt_cannot_write_its_result(shop):
    frozen = shop.processes[1]
    job = run_flow(shop, "superseded", "hold", "last")
    held(shop, job)
    with frozen_alone(frozen):
        other = shop.worker(pool="solo")
        held(shop, job, attempt=2)
    release(shop, job, attempt=1)
    frozen.wait_for_log(f"Job {job} was cancelled or superseded")
    assert shop.rt.jobs.get(job).state == "running"

    release(shop, job, attempt=2)
    assert outcome(shop, job) == ("succeeded", 2)
    assert trail(shop, job) == [("hold", 1), ("hold", 2), ("last", 2)]
    other.kill()
