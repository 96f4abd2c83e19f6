"""A loss of data is reported by whoever outlives it, and no routine runs early because of it."""

import time

import pytest

from routines import StoreUnavailable
from routines_beat.beat import Beat
from tests.faults.shop import DECLARED, deploy, key, outcome, run_flow
from tests.harness import wait_until

DAY = 86_400
CODE = f"""
{DECLARED}
@rt.step("new")
def new(job, items):
    return job.unseen(["a"])

@rt.backlog("warm")
def warm(job, item): ...
"""


def is_reported(rt, loss):
    (check,) = (check for check in rt.health().checks if check.name == "data")
    return check.level == "failure" and loss in check.message


def test_a_loss_that_only_a_worker_survives(project, own_redis):
    rt = deploy(project, CODE)
    beat, _ = project.start()
    wait_until(lambda: rt.get("flow-hooked"))
    started = rt.store.link.now()
    wait_until(lambda: any(w["seen"] > started for w in rt.store.roster.workers().values()))
    beat.kill()
    lost_at = time.time()

    own_redis.restart(keep_data=False)

    wait_until(lambda: is_reported(rt, "Redis lost its data"))
    beat.start()
    for id in ("system-daily", "flow-hooked"):
        wait = wait_until(lambda id=id: rt.get(id)).next_run.timestamp() - lost_at
        assert DAY <= wait < DAY + 3600 + time.time() - lost_at
    assert rt.reconcile().findings == []


def test_a_beat_that_repairs_an_empty_store_reports_it_before_its_next_heartbeat(project, redis_server):
    rt = deploy(project, CODE)
    rt.store.roster.beat_heartbeat("beat", {}, None)
    redis_server.client.flushall()

    rt.planner.declare(rt.catalog.code_declarations().values())

    assert is_reported(rt, "Redis lost its data")


def test_a_first_beat_lets_older_processes_speak_before_it_uses_a_new_redis(project, own_redis):
    rt = deploy(project, routines_lease=10)
    before = time.monotonic()
    own_redis.restart(keep_data=False)
    beat = Beat(rt)

    beat.tick()

    beat.leave()
    assert time.monotonic() - before >= rt.settings.heartbeat


def test_lost_seen_items_and_backlog_items_are_named(project, redis_server):
    rt = deploy(project, CODE)
    rt.pause_all()
    rt.backlogs.push("warm", [1])
    project.start()
    assert outcome(project, run_flow(project, "feed", "new")) == ("succeeded", 1)
    assert outcome(project, rt.flows.run("feed")) == ("succeeded", 1)
    assert not is_reported(rt, "")

    redis_server.client.delete(key(project, "seen:flow-feed"), key(project, "backlog:items:warm"))
    rt.resume_all()

    assert outcome(project, rt.flows.run("feed")) == ("succeeded", 1)
    assert is_reported(rt, "seen items were deleted")
    wait_until(lambda: is_reported(rt, "backlog items were deleted"))


def test_an_operator_can_look_into_a_full_redis_and_make_room(project, own_redis):
    rt = deploy(project, CODE)
    rt.flows.save("news", every="daily", steps=["last"])
    empty = own_redis.client.info()["used_memory"]
    rt.backlogs.push("warm", ["x" * 100_000] * 100)
    own_redis.client.config_set("maxmemory", empty + 6_000_000)

    with pytest.raises(StoreUnavailable, match="is full"):
        rt.backlogs.push("warm", [1])
    assert "is full" in rt.health().checks[0].message
    assert [routine.id for routine in rt.list()] == ["flow-news"]
    assert rt.backlogs.get("warm").waiting == 100

    assert rt.backlogs.delete("warm")

    wait_until(lambda: rt.health().checks[0].level == "ok")
