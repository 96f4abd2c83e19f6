"""Sentinel, in Celery's own form of URL."""

import shutil
import time
from contextlib import ExitStack

import pytest
import redis

from routines import StoreUnavailable
from tests.faults.shop import TICK, assert_each_slot_ran_once, deploy, held, outcome, release, run_flow
from tests.harness import Process, Project, RedisServer, free_port, wait_until

pytestmark = pytest.mark.slow
CONFIGURATION = """
bind 127.0.0.1
port {port}
requirepass watcher
sentinel monitor shop 127.0.0.1 {primary} 2
sentinel auth-pass shop secret
sentinel down-after-milliseconds shop 1000
sentinel failover-timeout shop 4000
"""
TRANSPORT = {"master_name": "shop", "sentinel_kwargs": {"password": "watcher"}}
BUSY = """
@rt.system("busy", at="2199-01-01T00:00Z", per_agent=True)
def busy(job):
    time.sleep(0.1)
    record(agent=job.agent)
"""


class Sentinel(Process):
    def __init__(self, folder, primary):
        self.port = free_port()
        path = folder / f"sentinel-{self.port}.conf"
        path.write_text(CONFIGURATION.format(port=self.port, primary=primary.port))
        program = shutil.which("redis-server") or shutil.which("valkey-server")
        super().__init__([program, path, "--sentinel"], folder, label="sentinel", ready_log=r"\+monitor")
        self.client = redis.Redis("127.0.0.1", self.port, password="watcher", decode_responses=True)

    @property
    def view(self):
        return self.client.sentinel_master("shop")


@pytest.fixture
def servers(tmp_path):
    """A primary, its replica and three sentinels."""
    with ExitStack() as stack:
        options = ["--requirepass", "secret", "--masterauth", "secret", "--repl-diskless-sync-delay", 0]
        primary = stack.enter_context(RedisServer(tmp_path, *options))
        replica = stack.enter_context(
            RedisServer(tmp_path, *options, "--replicaof", "127.0.0.1", primary.port)
        )
        replica.wait_for_log("Finished with success")
        sentinels = [stack.enter_context(Sentinel(tmp_path, primary)) for _ in range(3)]
        wait_until(
            lambda: all(s.view["num-other-sentinels"] == 2 and s.view["num-slaves"] for s in sentinels)
        )
        yield primary, replica, sentinels


@pytest.fixture
def project(tmp_path, servers):
    url = ";".join(f"sentinel://:secret@127.0.0.1:{sentinel.port}/1" for sentinel in servers[2])
    with Project(tmp_path, url) as project:
        yield project


def test_a_planned_failover_repeats_about_a_seconds_jobs(project, servers):
    primary, _, sentinels = servers
    rt = deploy(project, BUSY, broker_transport_options=TRANSPORT, routines_lease=None)
    rt.agents.save_many(range(600))
    project.start()
    fan_out = rt.run("system-busy")
    project.wait_for_records(100)

    sentinels[2].client.sentinel_failover("shop")
    primary.wait_for_match("REPLICAOF .* enabled", 60)

    assert rt.jobs.wait(fan_out, 180).state == "succeeded"
    agents = [row["agent"] for row in project.records()]
    print(f"{len(agents) - 600} ran twice")
    assert len(set(agents)) == 600
    assert len(agents) - 600 <= 40  # At 20 a second. Sentinel itself takes a second to notice.


def test_the_store_works_on_while_every_sentinel_is_down(project, servers):
    rt = deploy(project, broker_transport_options=TRANSPORT)
    rt.agents.save("first")
    assert rt.agents.get("first")
    for sentinel in servers[2]:
        sentinel.kill()

    end = time.monotonic() + 1
    while time.monotonic() < end:
        assert rt.agents.get("first")


@pytest.mark.parametrize("failure", ["killed", "demoted"])
def test_beat_and_worker_follow_a_failover_with_the_first_sentinel_down(project, servers, failure):
    primary, replica, (first, *others) = servers
    first.kill()
    deploy(project, TICK, broker_transport_options=TRANSPORT, routines_lease=None)
    processes = project.start()
    job = run_flow(project, "long", "hold")
    held(project, job)
    assert_each_slot_ran_once(project)

    if failure == "killed":
        primary.kill()
    else:
        others[0].client.sentinel_failover("shop")
        primary.wait_for_match("REPLICAOF .* enabled", 60)
    wait_until(lambda: all(sentinel.view["port"] == replica.port for sentinel in others), 60)

    # What the old primary took after the replica's promotion is gone, so slots are checked from here on.
    later = wait_until(lambda: try_to_run(project))
    assert outcome(project, later) == ("succeeded", 1)
    ticks = len(project.records(what="tick"))
    project.wait_for_records(ticks + 10, what="tick")
    release(project, job)
    assert outcome(project, job) == ("succeeded", 1)
    assert all(process.running for process in processes)


def try_to_run(project):
    try:
        return run_flow(project, "later", "last")
    except StoreUnavailable:
        return None
