"""RabbitMQ as the broker, with Redis as the store."""

import shutil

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
    watch_for,
)
from tests.harness import Process, Project, free_port, wait_until

# Debian's command on PATH is a wrapper that switches to the system's user and folders.
SERVER = shutil.which("rabbitmq-server", path="/usr/lib/rabbitmq/bin") or shutil.which("rabbitmq-server")
pytestmark = [pytest.mark.slow, pytest.mark.skipif(not SERVER, reason="rabbitmq-server is not installed")]


@pytest.fixture(scope="module")
def rabbit(tmp_path_factory):
    folder, port, mapper_port = tmp_path_factory.mktemp("rabbit"), free_port(), free_port()
    (folder / "plugins").write_text("[].")
    env = {
        "HOME": folder,
        "ERL_EPMD_PORT": mapper_port,
        "RABBITMQ_NODENAME": f"rabbit{port}@localhost",
        "RABBITMQ_NODE_IP_ADDRESS": "127.0.0.1",
        "RABBITMQ_NODE_PORT": port,
        "RABBITMQ_DIST_PORT": free_port(),
        "RABBITMQ_SERVER_ADDITIONAL_ERL_ARGS": "-kernel inet_dist_use_interface {127,0,0,1} +sbwt none",
        "RABBITMQ_CONF_ENV_FILE": folder / "none",
        "RABBITMQ_CONFIG_FILE": folder / "rabbitmq",
        "RABBITMQ_ENABLED_PLUGINS_FILE": folder / "plugins",
        "RABBITMQ_MNESIA_BASE": folder / "data",
        "RABBITMQ_LOG_BASE": folder,
        "RABBITMQ_LOGS": "-",
    }
    # RabbitMQ would otherwise start Erlang's port mapper as a daemon that outlives the test.
    mapper = Process(["epmd", "-address", "127.0.0.1", "-port", mapper_port], folder, label="epmd")
    server = Process([SERVER], folder, label="rabbitmq", env=env, ready_log="Server startup complete")
    server.url = f"amqp://guest:guest@127.0.0.1:{port}//"
    with mapper, server:
        yield server


@pytest.fixture
def shop(tmp_path, rabbit, redis_server):
    with Project(tmp_path, rabbit.url) as project:
        project.deploy = lambda source="": deploy(
            project, source, routines_url=redis_server.url, task_default_queue=tmp_path.name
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
    assert shop.rt.core.sender.depth(shop.app.conf.task_default_queue) == 1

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
