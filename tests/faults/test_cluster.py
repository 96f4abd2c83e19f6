"""The store on Redis Cluster, with the broker elsewhere."""

import pytest
import redis
from celery import Celery

from routines import InvalidInput, Routines, StoreUnavailable
from tests.faults.shop import TICK, assert_each_slot_ran_once, deploy, held, outcome, release, run_flow
from tests.harness import NEVER, wait_until
from tests.harness.redis_cluster import RedisCluster


def store_at(url):
    app = Celery("shop", broker="memory://", set_as_current=False)
    app.conf.routines_url = url
    rt = Routines(app)
    rt.step("note")(lambda job, items: items)
    return rt


def hears_a_wake_up(rt):
    """Whether a script's message reaches the channel that a beat sleeps on."""
    link = rt.store.link
    with redis.Redis(connection_pool=link.pool).pubsub() as channel:
        channel.subscribe(f"{link.prefix}wake")
        assert channel.get_message(timeout=30)["type"] == "subscribe"
        rt.flows.save("soon", every="1s", steps=["note"])
        return channel.get_message(timeout=30)["type"] == "message"


def test_the_store_finds_its_shard_and_follows_a_moved_slot(tmp_path):
    with RedisCluster(tmp_path) as cluster:
        prefix = "routines:{celery}:"
        source = cluster.first_owner(prefix)
        target = next(node for node in cluster.primaries if node is not source)
        rt = store_at(f"redis+cluster://127.0.0.1:{target.port}")
        rt.flows.save("a", at=NEVER, steps=["note"])
        rt.agents.save("ada")
        assert [node for node in cluster.nodes if node.client.dbsize()] == [source]
        assert rt.store.vitals.server()["tcp_port"] == str(source.port)
        assert abs(rt.store.link.now() / 1000 - source.client.time()[0]) < 60
        assert hears_a_wake_up(rt)

        cluster.begin_move(prefix, source, target)
        with pytest.raises(StoreUnavailable, match="slot is being moved"):
            rt.agents.save("bob")
        cluster.end_move(prefix, source, target)
        assert [agent.id for agent in rt.agents.list()] == ["ada"]

        # Each of these finds its connection leading to the wrong node.
        link = rt.store.link
        count = link.command("HINCRBY", "test", "count", 1)
        for call, expected in [
            (lambda: rt.agents.save("bob"), "created"),
            (lambda: link.together(count, count), [1, 2]),
            (lambda: link.send(("PING",), count, count), ["PONG", 3, 4]),
        ]:
            source, target = target, source
            cluster.begin_move(prefix, source, target)
            cluster.end_move(prefix, source, target)
            assert call() == expected
        assert rt.store.vitals.server()["tcp_port"] == str(target.port)
        assert rt.get("flow-a")


def test_a_url_of_the_wrong_kind_is_explained(redis_server):
    url = redis_server.url.replace("redis:", "redis+cluster:")
    with pytest.raises(StoreUnavailable, match="Cluster mode is not enabled"):
        store_at(url).list()
    with pytest.raises(InvalidInput, match="only database 0"):
        store_at(url.removesuffix("0") + "1").list()


@pytest.mark.slow
def test_a_plain_url_to_another_shard_is_explained(tmp_path):
    with RedisCluster(tmp_path) as cluster:
        other = next(node for node in cluster.nodes if node is not cluster.first_owner("{celery}"))
        with pytest.raises(StoreUnavailable, match=r"redis\+cluster://"):
            store_at(other.url).list()


@pytest.mark.slow
@pytest.mark.parametrize("failure", ["killed", "demoted", "moved"])
def test_beat_and_worker_follow_the_shard(tmp_path, project, failure):
    with RedisCluster(tmp_path, replicas=True) as cluster:
        prefix = "routines:{celery}:"
        primary = cluster.first_owner(prefix)
        heir = cluster.replica_of[primary]
        for node in cluster.nodes:
            node.client.execute_command("ACL SETUSER", "shop", "on", ">secret", "~routines:*", "&*", "+@all")
        # The only node that the URL names is the one that fails.
        url = f"redis+cluster://shop:secret@127.0.0.1:{primary.port}"
        rt = deploy(project, TICK, routines_url=url, routines_lease=None)
        processes = project.start(pool="threads")
        job = run_flow(project, "flow", "hold")
        held(project, job)
        assert_each_slot_ran_once(project)

        if failure == "killed":
            primary.kill()
        elif failure == "demoted":
            heir.ask("FAILOVER")
        else:
            heir = next(node for node in cluster.primaries if node is not primary)
            cluster.begin_move(prefix, primary, heir)
            cluster.end_move(prefix, primary, heir)
        wait_until(lambda: heir.client.role()[0] == "master" and "state:ok" in heir.ask("INFO"))

        ticks = len(project.records(what="tick"))
        project.wait_for_records(ticks + 10, what="tick")
        release(project, job)
        assert outcome(project, job) == ("succeeded", 1)
        if failure != "killed":  # A primary that dies takes its last writes with it.
            assert_each_slot_ran_once(project)
        assert rt.store.vitals.server()["tcp_port"] == str(heir.port)
        live = [node for node in cluster.nodes if node.running]
        wait_until(lambda: any(node.client.pubsub_channels(f"{prefix}wake") for node in live))
        assert all(process.running for process in processes)
