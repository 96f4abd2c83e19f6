"""Ending chains of tasks that reschedule themselves."""

import json

import pytest

from tests.harness import wait_until
from tests.harness.snapshot import snapshot

SHOP = """
@app.task(name="shop.tick")
def tick(delay):
    record(what="tick")
    tick.apply_async([delay], countdown=delay)

@app.task(name="shop.mail")
def mail():
    record(what="mail")

rt.allow(tick)
rt.legacy(tick, queue="slow")
"""


def queued(client, prefix=""):
    lists = [key for key in client.scan_iter(f"{prefix}*", _type="list") if "routines:" not in key]
    return sorted(json.loads(text)["headers"]["id"] for key in lists for text in client.lrange(key, 0, -1))


@pytest.mark.parametrize("prefix", ["", "shop:"])
def test_only_declared_tasks_in_this_apps_queues_are_cancelled(project, redis_server, prefix):
    shop = project.write(SHOP, broker_transport_options={"global_keyprefix": prefix}).module
    shop.tick.apply_async([1], countdown=60, task_id="a")
    shop.tick.apply_async([1], priority=6, queue="slow", task_id="b")
    shop.mail.apply_async(countdown=60, task_id="mail")
    shop.rt.register("ticking", shop.tick, every="daily", args=[1])
    job = shop.rt.run("ticking")
    other = type(shop.app)(broker=project.broker_url, set_as_current=False)
    other.conf.update(task_default_queue="staging", broker_transport_options={"global_keyprefix": prefix})
    other.send_task("shop.tick", [1], task_id="staging")
    before, messages = snapshot(redis_server), queued(redis_server.client, prefix)

    plan = shop.rt.migrate().moves
    assert snapshot(redis_server) == before
    assert sorted(move.reason for move in plan) == ["message a", "message b"]
    assert shop.rt.migrate(apply=True).moves == plan
    assert queued(redis_server.client, prefix) == sorted([job, "mail", "staging"])

    assert (shop.rt.restore_legacy(), shop.rt.restore_legacy()) == (2, 0)
    assert queued(redis_server.client, prefix) == messages


def test_the_first_boot_ends_a_chain_that_a_worker_holds_and_does_so_once(project, redis_server):
    shop = project.write(SHOP, result_expires=None).module  # Or 04:00 would add a message.
    worker = project.worker(concurrency=1)
    shop.tick.apply_async([1], countdown=3600, task_id="link")
    shop.mail.apply_async(countdown=3600, task_id="mail")
    wait_until(lambda: redis_server.client.hlen("unacked") == 2)

    beat = project.beat()
    beat.wait_for_log("Legacy chain of shop.tick cancelled: message link")
    wait_until(lambda: not shop.rt.store.moving.unmarked(["legacy:shop.tick"]))
    worker.wait_for_log("flagged as revoked: link")
    worker.terminate()
    assert queued(redis_server.client) == ["mail"]

    # A worker that never heard of the revocation refuses the message too.
    shop.tick.apply_async([1], task_id="link")
    shop.tick.apply_async([3600], task_id="new")
    beat.restart().wait_for_log("Routines is ready")
    worker.start().wait_for_log("shop.tick[new] succeeded")
    assert len(project.records(what="tick")) == 1


def test_a_broker_that_cannot_be_searched_is_reported(project):
    rt = project.write(SHOP, broker_url="memory://", routines_url=project.broker_url).rt

    (move,) = rt.migrate(apply=True).left
    assert (move.name, "only on a Redis broker" in move.reason) == ("shop.tick", True)
