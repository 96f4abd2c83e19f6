"""Leases, time limits and shutdowns on each of Celery's pools."""

import re
import signal

import pytest

from tests.faults.shop import deploy, held, outcome, release, repairs, run_flow, trail, watch_for

STEPS = """
@rt.step("nap")
def nap(job, items):
    note("nap", job)
    time.sleep(0.6)
    return [1]

@rt.step("spin")
def spin(job, items):
    note("hold", job)
    while not Path(job.id).exists():  # It never yields to gevent's hub.
        sum(number for number in range(1_000_000))
    return [1]
"""
POOLS = ["prefork", "gevent", *(pytest.param(pool, marks=pytest.mark.slow) for pool in ("threads", "solo"))]


@pytest.fixture(scope="module")
def shop(module_project):
    deploy(module_project, STEPS)
    module_project.beat(wait=False)
    return module_project


@pytest.fixture(scope="module", params=POOLS)
def pool_worker(request, shop):
    with shop.worker(pool=request.param, concurrency=1) as worker:
        yield worker


@pytest.fixture
def worker(pool_worker):
    return pool_worker if pool_worker.running else pool_worker.start()


@pytest.mark.parametrize(
    ("step", "leases"),
    [("hold", 2), *(pytest.param(*case, marks=pytest.mark.slow) for case in [("hold", 10), ("spin", 3)])],
)
def test_a_long_job_and_those_behind_it_are_left_alone(shop, worker, step, leases):
    before = repairs(shop)
    job = run_flow(shop, "long", step, "last")
    held(shop, job)
    behind = [run_flow(shop, "behind", "last") for _ in range(2)]
    watch_for(shop, leases)
    release(shop, job)

    assert [outcome(shop, id) for id in (job, *behind)] == [("succeeded", 1)] * 3
    assert trail(shop, job) == [("hold", 1), ("last", 1)]
    assert repairs(shop) == before


def test_the_time_limit_ends_a_flow_before_its_next_step(shop, worker):
    job = run_flow(shop, "slow", "nap", "last", timeout=0.2, attempts=1)

    assert outcome(shop, job) == ("failed", 1)
    assert shop.records(id=job, what="last") == []
    # On a slow machine the limit can strike while the job is being claimed, and then the watchdog ends it.
    cause = "SoftTimeLimitExceeded" if trail(shop, job) else "SoftTimeLimitExceeded|at the time limit"
    assert re.search(cause, shop.rt.jobs.get(job).error)


@pytest.mark.slow
def test_a_step_that_never_ends_is_stopped_where_the_pool_can(shop, worker):
    if not {"prefork", "gevent"} & set(worker.command):
        pytest.skip("this pool enforces no time limit")
    job = run_flow(shop, "endless", "hold", timeout=0.2, attempts=1)

    assert outcome(shop, job) == ("failed", 1)


def test_a_killed_workers_flow_resumes_at_its_step_and_a_warm_shutdown_loses_nothing(shop, worker):
    job = run_flow(shop, "resumed", "first", "hold", "last", retry_delay="1h")
    held(shop, job)
    worker.restart()
    held(shop, job, attempt=2)
    before = repairs(shop)
    behind = run_flow(shop, "behind", "last")

    worker.send_signal(signal.SIGTERM)
    watch_for(shop, 1.5)
    release(shop, job)

    assert worker.wait() == 0
    # It is handed over at its checkpoint, but gevent takes one more message before it stops.
    assert trail(shop, job)[-1] == ("hold", 2) or "gevent" in worker.command
    worker.start()
    assert outcome(shop, job) == ("succeeded", 2)
    assert trail(shop, job) == [("first", 1), ("hold", 1), ("hold", 2), ("last", 2)]
    assert shop.records(id=job, what="last")[0]["items"] == ["a", "b"]
    assert repairs(shop).get("expired lease") == before["expired lease"]
    assert outcome(shop, behind) == ("succeeded", 1)
