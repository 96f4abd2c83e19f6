"""The promises that name a number of seconds, at default settings."""

import os
import signal

import pytest
import redis

from tests.faults.shop import deploy, held, key, release, repairs, run_flow
from tests.harness import wait_until

BACKLOG = """
@rt.backlog("warm")
def warm(job, item):
    record(what="item", item=item)
"""


@pytest.fixture(scope="module")
def shop(module_project):
    deploy(module_project, BACKLOG, routines_lease=None)
    beat, _ = module_project.start()
    beat.wait_for_log("Routines is ready")
    return module_project


@pytest.fixture
def client(shop):
    with redis.Redis.from_url(shop.broker_url) as client:
        yield client


def seconds_until(shop, condition):
    """Count by the heartbeats of beat and worker, to leave out the time that the machine stalls."""
    roster, heartbeat = shop.rt.store.roster, shop.rt.settings.heartbeat

    def heartbeats():
        rolls = roster.beats(), roster.workers()
        return [max((report["seen"] / 1000 for report in roll.values()), default=0) for roll in rolls]

    seconds, (last_beat, last_worker) = 0, heartbeats()

    def count():
        nonlocal seconds, last_beat, last_worker
        beat, worker = heartbeats()
        if beat > last_beat and worker > last_worker:
            # After a long silence the watchdog begins its wait again, on purpose.
            seconds = 0 if beat - last_beat > 3 * heartbeat else seconds + heartbeat
            last_beat, last_worker = beat, worker
        return condition()

    wait_until(count, 40, what=condition)
    return seconds


def assert_drained_within_ten_seconds(shop, items):
    def is_drained():
        return shop.records(item=items[-1]) and shop.rt.backlogs.get("warm").current_pass is None

    assert seconds_until(shop, is_drained) < 10
    assert [row["item"] for row in shop.records(what="item")][-42:] == list(items)
    assert shop.rt.backlogs.get("warm").waiting == 0


def test_42_items_drain_after_their_wake_message_is_deleted(shop, client):
    beat = shop.processes[0]
    shop.app.control.cancel_consumer("celery", reply=True, timeout=30, limit=1)
    # The worker replies before it cancels.
    wait_until(lambda: [len(w["queues"]) for w in shop.rt.store.roster.workers().values()] == [0])
    wait_until(lambda: not any(row["cmd"] == "brpop" and "b" in row["flags"] for row in client.client_list()))
    shop.rt.backlogs.push("warm", range(42))
    wait_until(lambda: client.delete("celery"))
    shop.app.control.add_consumer("celery")

    assert_drained_within_ten_seconds(shop, range(42))
    assert repairs(shop) == {"lost message": 1}
    assert beat.logs().count("Repaired: lost message") == 1


@pytest.mark.parametrize(
    ("keys", "repair"),
    [
        (["jobs:waiting"], "job without a timer"),
        (["jobs:waiting", "jobs", "locks"], "backlog without a pass"),
    ],
)
def test_42_items_drain_after_their_timer_is_deleted(shop, client, keys, repair):
    beat = shop.processes[0]
    items = [f"{repair} {number}" for number in range(42)]
    beat.freeze()
    try:
        shop.rt.backlogs.push("warm", items)
        assert client.delete(*(key(shop, name) for name in keys)) == len(keys)
    finally:
        beat.thaw()

    assert_drained_within_ten_seconds(shop, items)
    assert repairs(shop)[repair] == 1
    assert beat.logs().count(f"Repaired: {repair}") == 1


@pytest.mark.parametrize("victim", ["child", pytest.param("worker", marks=pytest.mark.slow)])
def test_a_killed_job_is_back_within_fifteen_seconds(shop, victim):
    job = run_flow(shop, "killed", "hold", retry_delay="1h")
    child = held(shop, job)["pid"]
    release(shop, job, attempt=2)
    if victim == "child":
        os.kill(child, signal.SIGKILL)
    else:
        shop.processes[1].kill()
        shop.processes[1].start(wait=False)

    assert seconds_until(shop, lambda: shop.records(what="hold", id=job, attempt=2)) < 15
