"""Sentinel, in Celery's own form of URL."""

import shutil
from contextlib import ExitStack

import pytest
import redis

from routines import StoreUnavailable
from tests.faults.shop import TICK, assert_each_slot_ran_once, deploy, held, outcome, release, run_flow
from tests.harness import Process, Project, RedisServer, free_port, wait_until

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(not shutil.which("redis-sentinel"), reason="redis-sentinel is not installed"),
]
CONFIGURATION = """
bind 127.0.0.1
port {port}
requirepass watcher
sentinel monitor shop 127.0.0.1 {primary} 2
sentinel auth-pass shop secret
sentinel down-after-milliseconds shop 1000
sentinel failover-timeout shop 4000
"""


class Sentinel(Process):
    def __init__(self, folder, primary):
        self.port = free_port()
        path = folder / f"sentinel-{self.port}.conf"
        path.write_text(CONFIGURATION.format(port=self.port, primary=primary.port))
        super().__init__(["redis-sentinel", path], folder, label="sentinel", ready_log=r"\+monitor")
        self.client = redis.Redis("127.0.0.1", self.port, password="watcher", decode_responses=True)

    @property
    def view(self):
        return self.client.sentinel_master("shop")


@pytest.mark.parametrize("failure", ["killed", "demoted"])
def test_beat_and_worker_follow_a_failover_with_the_first_sentinel_down(tmp_path, failure):
    with ExitStack() as stack:
        options = ["--requirepass", "secret", "--masterauth", "secret", "--repl-diskless-sync-delay", 0]
        primary = stack.enter_context(RedisServer(tmp_path, *options))
        replica = stack.enter_context(
            RedisServer(tmp_path, *options, "--replicaof", "127.0.0.1", primary.port)
        )
        replica.wait_for_log("Finished with success")
        first, *others = sentinels = [stack.enter_context(Sentinel(tmp_path, primary)) for _ in range(3)]
        wait_until(
            lambda: all(s.view["num-other-sentinels"] == 2 and s.view["num-slaves"] for s in sentinels)
        )
        first.kill()

        url = ";".join(f"sentinel://:secret@127.0.0.1:{sentinel.port}/1" for sentinel in sentinels)
        project = stack.enter_context(Project(tmp_path, url))
        transport = {"master_name": "shop", "sentinel_kwargs": {"password": "watcher"}}
        deploy(project, TICK, broker_transport_options=transport, routines_lease=None)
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
