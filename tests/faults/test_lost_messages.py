"""The watchdog tells a lost message from a long queue."""

import signal

import pytest

from tests.faults.shop import deploy, held, outcome, release, repairs, run_flow, run_task, watch_for
from tests.harness import wait_until

STEPS = """
@rt.step("nap")
def nap(job, items):
    time.sleep(0.1)
"""


def keep_the_queue_full(project, client, *, until_done):
    def top_up():
        for _ in range(15 - client.llen("celery")):
            run_flow(project, "nap", "nap")
        return all(project.rt.jobs.get(job).state == "succeeded" for job in until_done)

    wait_until(top_up, 90)  # The watchdog begins its count again after each stall.


@pytest.mark.parametrize("leases", [1.5, pytest.param(60, marks=pytest.mark.slow)])
def test_stopped_busy_and_slow_workers_add_no_messages(project, redis_server, leases):
    """Sixty leases are ten minutes at default settings."""
    deploy(project, STEPS)
    project.beat()
    blocker = run_flow(project, "blocker", "hold")
    jobs = [run_flow(project, "nap", "nap") for _ in range(30)]
    watch_for(project, leases)
    assert redis_server.client.llen("celery") == 31

    worker = project.worker(concurrency=1)
    held(project, blocker)
    watch_for(project, leases)
    release(project, blocker)
    assert {outcome(project, job) for job in jobs} == {("succeeded", 1)}
    assert repairs(project) == {}

    # What a worker has prefetched goes back to the queue as it stops.
    blocker, behind = run_flow(project, "blocker", "hold"), run_flow(project, "nap", "nap")
    held(project, blocker)
    worker.wait_for_match(rf"\[{behind}\] received")
    worker.send_signal(signal.SIGTERM)
    worker.wait_for_log("Warm shutdown")
    release(project, blocker)
    worker.wait()
    watch_for(project, 1)
    assert repairs(project) == {}
    assert redis_server.client.llen("celery") <= 1


def test_a_purge_is_repaired_and_so_is_a_loss_from_a_queue_that_never_empties(project, redis_server):
    rt, client = deploy(project, STEPS), redis_server.client
    beat, worker = project.start(concurrency=1)
    wait_until(rt.store.roster.workers)
    worker.terminate()
    jobs = [run_flow(project, "purged", "last"), *(run_task(project, t, t) for t in ("late", "plain"))]
    assert client.delete("celery")

    # With no worker that has the library, nobody can say whether a plain task has run.
    assert [outcome(project, job) for job in jobs[1:]] == [("lost", 0)] * 2
    wait_until(lambda: client.llen("celery") == 1)
    assert repairs(project) == {"lost message": 1}

    late = run_task(project, "late", "late")
    run_flow(project, "nap", "nap")
    assert client.rpop("celery", 2)
    worker.start(wait=False)
    keep_the_queue_full(project, client, until_done=[jobs[0], late])
    assert repairs(project) == {"lost message": 3}
    assert beat.logs().count("Repaired: lost message") == 3


def test_a_queue_under_a_key_prefix_is_not_taken_for_empty(project):
    rt = deploy(project, broker_transport_options={"global_keyprefix": "shop:"})
    run_task(project, "plain", "plain")

    assert (rt.sender.depth("celery"), rt.sender.depth("other")) == (1, 0)


@pytest.mark.slow
def test_a_solo_worker_that_is_never_idle_hides_no_loss(project, redis_server):
    deploy(project, STEPS)
    client = redis_server.client
    lost = run_flow(project, "lost", "last")
    assert client.lpop("celery")
    project.beat(wait=False)
    project.worker(pool="solo", concurrency=1, wait=False)

    keep_the_queue_full(project, client, until_done=[lost])
    assert repairs(project) == {"lost message": 1}


@pytest.mark.slow
def test_workers_off_for_600_slots_leave_one_job_waiting(project, redis_server):
    rt = deploy(project)
    project.beat().wait_for_log("Routines is ready")
    rt.flows.save("often", every=0.01, steps=["last"])

    wait_until(lambda: sum(n for name, n in rt.counters().items() if name.startswith("skip:")) >= 600)
    assert [job.state for job in rt.jobs.list(routine="flow-often")] == ["queued"]
    assert redis_server.client.llen("celery") == 1
