"""Keys that are deleted by hand or evicted."""

import time

import pytest

from tests.faults.shop import TICK, deploy, key, repairs, watch_for
from tests.harness import wait_until

SOURCE = """
@rt.system("digest", every=0.5, per_agent=True)
def digest(job):
    note("digest", job)

@rt.backlog("warm")
def warm(job, item):
    record(what="item", item=item)
"""
# These hold what users stored, so it cannot be worked out again.
SOURCES = {"routines", "flows", "agents", "jobs"}


def test_the_timers_of_670_flows_are_listed_by_reconcile_and_restored(project, redis_server):
    rt = deploy(project)
    flow = {"every": "daily", "start": time.time() - 3600, "steps": ["last"]}  # No slot falls in the test.
    rt.flows.save_many({"id": number, **flow} for number in range(672))
    timer = rt.get("flow-1").timer

    def delete_timers():
        assert redis_server.client.zrem(key(project, "timers"), *(f"flow-{n}" for n in range(670))) == 670

    def missing(**options):
        return [
            finding for finding in rt.reconcile(**options).findings if finding.routine.startswith("flow-")
        ]

    delete_timers()
    assert len(missing()) == len(missing(apply=True)) == 670
    assert missing() == []

    beat = project.beat()
    beat.wait_for_log("Routines is ready")
    watch_for(project, 0.5)
    delete_timers()
    wait_until(lambda: beat.logs().count("Repaired: missing timer") == 670)
    assert missing() == []
    assert repairs(project) == {"timer": 670}
    assert rt.get("flow-1").timer == timer


@pytest.mark.slow
def test_each_key_is_deleted_in_turn(project, redis_server):
    rt, client = deploy(project, TICK + SOURCE), redis_server.client

    def store():
        rt.agents.save("ada")
        rt.flows.save("flow", every=0.25, steps=["last"], agent="ada")
        rt.register("task", "late", every=0.25, overlap="skip")

    def assert_everything_moves(name):
        seen = len(project.records())
        rt.backlogs.push("warm", [name])
        wanted = {"system-tick", "system-digest", "flow-flow", "task", name}

        def still():
            return wanted - {row.get("routine") or row["item"] for row in project.records()[seen:]}

        wait_until(lambda: not still(), what=f"every routine to run after {name} was deleted")

    store()
    project.start()
    assert_everything_moves("nothing")
    prefix = key(project, "")
    names = sorted(name.removeprefix(prefix) for name in set(client.scan_iter()))
    assert {*SOURCES, "timers", "meta"} <= set(names)

    for name in names:
        rt.store.upkeep.forget_damage()
        client.delete(prefix + name, name)
        if name in SOURCES:
            wait_until(
                lambda: rt.store.upkeep.damage() or rt.list(status="invalid").items,
                what=f"the loss of {name} to be named",
            )
            store()
        assert_everything_moves(name)
    assert rt.reconcile().findings == []
