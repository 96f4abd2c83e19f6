"""One Redis is broker and store. Beat and worker outlive whatever happens to it."""

import signal
import time

import pytest

from tests.faults.shop import (
    DECLARED,
    LEASE,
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
from tests.harness import Project, RedisServer, wait_until


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with RedisServer(tmp_path_factory.mktemp("redis")) as server:
        yield server


@pytest.fixture(scope="module")
def running_shop(server):
    with Project(server.folder, server.url, module_name="shared_shop") as project:
        deploy(project, TICK + DECLARED, routines_keep_jobs=1000)
        impatient = {"ROUTINES_SOCKET_TIMEOUT": 1}  # Not for the test's own calls, which would fail by it.
        project.beat(env=impatient, wait=False)
        project.worker(concurrency=4, env=impatient)
        project.wait_for_records(what="tick")
        yield project


@pytest.fixture
def shop(running_shop):
    yield running_shop
    assert all(process.running for process in running_shop.processes[:2])


def outlast(shop, begin, end, leases=3):
    """Keep a flow and an acks_late task running through an outage, and check that nothing ran twice."""
    beat = shop.processes[0]
    jobs = [run_flow(shop, "long", "hold"), run_task(shop, "long", "late", args=[True])]
    for job in jobs:
        held(shop, job)
    complaints = beat.logs().count("The beat cannot tick")
    begin()
    try:
        wait_until(lambda: beat.logs().count("The beat cannot tick") > complaints)
        time.sleep(leases * LEASE)
    finally:
        end()
    assert_each_slot_ran_once(shop)
    watch_for(shop, 1.5)
    for job in jobs:
        release(shop, job)
    for job in jobs:
        assert outcome(shop, job) == ("succeeded", 1)
        assert trail(shop, job) == [("hold", 1)]
    assert_each_slot_ran_once(shop)


def test_redis_is_down_for_three_leases(shop, server):
    outlast(shop, server.kill, server.start)


def test_redis_is_silent(shop, server):
    outlast(shop, server.freeze, server.thaw, leases=1)


def test_redis_becomes_a_replica_and_a_primary_again(shop, server):
    with RedisServer(server.folder) as other:
        other.freeze()  # A primary that never answers leaves the replica its data.
        command = server.client.execute_command
        outlast(
            shop,
            lambda: command("REPLICAOF", "127.0.0.1", other.port),
            lambda: command("REPLICAOF NO ONE"),
            1,
        )


def test_redis_is_full(shop, server):
    worker, queued = shop.processes[1], []

    def fill_up():
        """The worker takes a message that it cannot note as unacknowledged."""
        worker.freeze()
        queued.append(run_flow(shop, "queued", "last"))
        server.client.config_set("maxmemory", 1)
        worker.thaw()

    outlast(shop, fill_up, lambda: server.client.config_set("maxmemory", 0), leases=1)
    assert outcome(shop, queued[0]) == ("succeeded", 1)


def test_a_job_that_a_child_takes_as_the_broker_connection_breaks_keeps_its_lease(shop, server):
    worker, before = shop.processes[1], repairs(shop).get("expired lease")
    lost = worker.logs().count("Connection to broker lost")
    shop.rt.pause("system-tick")
    watch_for(shop, 0.5)
    worker.freeze()
    try:
        worker.send_signal(signal.SIGCONT)  # The parent alone.
        job = run_flow(shop, "handed", "hold")
        worker.wait_for_match(rf"\[{job}\] received")
        watch_for(shop, 0.2)
        server.client.client_kill_filter(_type="pubsub")
        for client in server.client.client_list():
            if client["cmd"] == "brpop":
                server.client.client_kill_filter(_id=client["id"])
        wait_until(lambda: worker.logs().count("Connection to broker lost") > lost)
        watch_for(shop, 0.2)
    finally:
        worker.thaw()
        shop.rt.resume("system-tick")
    held(shop, job)
    watch_for(shop, 1.5)
    release(shop, job)

    assert outcome(shop, job) == ("succeeded", 1)
    assert repairs(shop).get("expired lease") == before


def test_a_job_still_times_out_after_the_broker_connection_has_broken(shop, server):
    job = run_flow(shop, "hung", "hold", timeout=2, attempts=1)
    held(shop, job)

    server.client.client_kill_filter(_type="pubsub")

    assert outcome(shop, job) == ("failed", 1)


def test_redis_restarts_empty(shop, server):
    rt, beat = shop.rt, shop.processes[0]
    phase = rt.get("system-daily").next_run

    server.restart(keep_data=False)

    ticks = len(shop.records(what="tick"))
    wait_until(lambda: rt.get("flow-hooked"))
    shop.wait_for_records(ticks + 3, what="tick", timeout=40)
    assert rt.get("system-daily").next_run == phase
    assert (beat.logs() + shop.processes[1].logs()).count("Data loss: Redis lost its data") == 1
    assert any("lost its data" in damage for damage in rt.store.upkeep.damage())


@pytest.mark.slow
def test_a_loss_that_no_beat_survives_is_like_a_first_boot(project, own_redis):
    rt = deploy(project, DECLARED, beat_schedule={"daily": {"task": "plain", "schedule": 86_400}})
    beat = project.beat()
    beat.wait_for_log("Routines is ready")
    beat.kill()
    own_redis.restart(keep_data=False)
    lost_at = time.time()

    beat.start().wait_for_log("Routines is ready")

    assert rt.get("beat-daily").next_run.timestamp() >= lost_at + 86_400
    assert lost_at < rt.get("system-daily").next_run.timestamp() < time.time() + 3600


@pytest.mark.slow
def test_a_redis_that_is_full_of_old_records_is_trimmed(project, own_redis):
    rt = deploy(project, TICK, routines_keep_jobs=10)
    rt.flows.save("many", every=1, steps=["last"], overlap="allow")
    rt.pause("flow-many")
    jobs = rt.backfill("flow-many", time.time() - 5000).jobs
    rt.store.jobs.cancel(jobs, "no longer wanted")
    own_redis.client.delete("celery")
    own_redis.client.config_set("maxmemory", own_redis.client.info()["used_memory"] - 300_000)

    beat = project.beat()

    beat.wait_for_log("is full")
    beat.wait_for_log("The beat is ticking again")
    wait_until(lambda: rt.jobs.list(routine="system-tick").items)


def test_jobs_wait_unsent_while_only_the_broker_is_down(tmp_path, redis_server):
    with RedisServer(tmp_path) as broker, Project(tmp_path, broker.url) as project:
        rt = deploy(project, routines_url=redis_server.url)
        project.beat().wait_for_log("Routines is ready")
        broker.kill()
        rt.flows.save("once", every=0.1, steps=["last"], max_runs=1)

        def broker_errors():
            return [beat["broker_error"] for beat in rt.store.roster.beats().values()]

        wait_until(lambda: all(broker_errors()))
        watch_for(project, 1)
        (job,) = rt.jobs.list(routine="flow-once")
        assert (job.state, job.sent_at) == ("unsent", None)

        broker.start()
        wait_until(lambda: rt.jobs.get(job.id).state == "queued" and not any(broker_errors()))
        watch_for(project, 1)
        assert broker.client.llen("celery") == 1
