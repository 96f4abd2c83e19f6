"""RabbitMQ as the broker, with Redis as the store."""

import pytest

from tests.faults.shop import (
    TICK,
    assert_each_slot_ran_once,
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
from tests.harness import Project, RabbitMQServer, wait_until

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(not RabbitMQServer.program, reason="rabbitmq-server is not installed"),
]


@pytest.fixture(scope="module")
def rabbit(tmp_path_factory):
    with RabbitMQServer(tmp_path_factory.mktemp("rabbit")) as server:
        yield server


@pytest.fixture
def shop(tmp_path, rabbit, redis_server):
    with Project(tmp_path, rabbit.url) as project:
        project.deploy = lambda source="", **conf: deploy(
            project, source, routines_url=redis_server.url, task_default_queue=tmp_path.name, **conf
        )
        yield project


@pytest.mark.parametrize("pool", ["prefork", "solo", "gevent"])
def test_a_purge_is_repaired_and_a_busy_worker_is_not(shop, pool):
    shop.deploy()
    shop.beat()
    purged = run_flow(shop, "purged", "last")
    wait_until(shop.app.control.purge)
    wait_until(lambda: repairs(shop))
    watch_for(shop, 2)
    assert shop.rt.sender.depth(shop.app.conf.task_default_queue) == 1

    shop.worker(pool=pool, concurrency=1)
    assert outcome(shop, purged) == ("succeeded", 1)
    blocker = run_flow(shop, "blocker", "hold")
    held(shop, blocker)
    behind = [run_task(shop, "behind", "plain") for _ in range(3)]
    watch_for(shop, 2)
    release(shop, blocker)

    assert {outcome(shop, job) for job in behind} == {("succeeded", 1)}
    assert repairs(shop) == {"lost message": 1}


def test_beat_and_worker_outlive_a_restart_of_the_broker(shop, rabbit):
    shop.deploy(TICK)
    processes = shop.start()
    job = run_flow(shop, "long", "hold")
    held(shop, job)
    assert_each_slot_ran_once(shop)

    rabbit.terminate(60)
    rabbit.start()

    # This process's own connection dates from before the restart.
    assert outcome(shop, run_task(shop, "later", "plain")) == ("succeeded", 1)
    assert_each_slot_ran_once(shop)
    release(shop, job)
    assert outcome(shop, job) == ("succeeded", 1)
    assert all(process.running for process in processes)


BROADCAST = """
from kombu.common import Broadcast

app.conf.task_queues = [Broadcast("everyone")]
app.conf.task_routes = {"late": {"queue": "everyone", "exchange": "everyone"}}
"""
RETRY = """
@app.task(name="again", bind=True, shared=False, acks_late=True)
def again(self, countdown=0, wait=False):
    note("run", current_job(), at=time.time(), retries=self.request.retries)
    if not self.request.retries:
        raise self.retry(countdown=countdown)
    if wait:
        hold(current_job())

rt.allow(again)
"""


def test_every_worker_runs_a_broadcast(shop):
    shop.deploy(BROADCAST)
    shop.start()
    shop.worker()

    job = run_task(shop, "everyone", "late")

    assert shop.rt.jobs.wait(job, 40).state == "succeeded"
    watch_for(shop, 2)
    runs = shop.records(id=job)
    assert len(runs) == len({run["pid"] for run in runs}) == 2
    assert repairs(shop) == {}


def test_a_retry_on_a_quorum_queue_waits_out_its_countdown(shop):
    shop.deploy(
        RETRY,
        task_default_queue_type="quorum",
        task_default_exchange_type="topic",
        broker_transport_options={"confirm_publish": True},
    )
    shop.start()

    job = run_task(shop, "again", "again", kwargs={"countdown": 10})

    assert outcome(shop, job) == ("succeeded", 2)
    first, second = shop.records(id=job)
    assert second["at"] - first["at"] >= 9  # The broker counts in whole seconds.
    assert repairs(shop) == {}


def test_a_retry_that_the_broker_returns_from_a_killed_worker_runs_once_more(shop):
    shop.deploy(RETRY)
    _, worker = shop.start()
    job = run_task(shop, "again", "again", kwargs={"wait": True})
    held(shop, job, attempt=2)
    release(shop, job, attempt=3)

    worker.restart()

    wait_until(lambda: shop.rt.jobs.get(job).state == "succeeded")
    assert [attempt for what, attempt in trail(shop, job) if what == "run"] == [1, 2, 3]
