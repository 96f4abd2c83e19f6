"""Agents and fan-outs take turns: only a window of each one's jobs is with the broker at a time."""

import json
from collections import Counter
from functools import partial

import pytest

from tests.core.shop import PREFIX, at, contents

WINDOW = 4  # With no worker to size it by.


def save_flows(rt, agent, count, **fields):
    rt.agents.save(agent)
    fields = {"at": at("01:00"), "agent": agent, "steps": ["note"], **fields}
    rt.flows.save_many({"id": f"{agent}-{n}", **fields} for n in range(count))


def digest(shop, agents, **fields):
    shop.rt.agents.save_many(f"agent-{n:03}" for n in range(agents))
    fields = {"every": "1h", "start": at("01:00"), "per_agent": True, **fields}
    shop.rt.system("digest", **fields)(lambda job: shop.note(job, job.agent))


def run_until_fanned(shop):
    """Run the parent, and none of its children."""
    shop.clock.advance("1h", workers=False)
    parents = sum(job.kind == "system" and job.state == "queued" for job in shop.clock.jobs())
    while parents:
        shop.clock._worker.run_one()
        parents = sum(job.kind == "system" and job.state == "queued" for job in shop.clock.jobs())


def working_keys(store):
    return [
        key for key in contents(store) if key.startswith(("share", "limit", "lanes", "lines", "stopping"))
    ]


def test_one_flow_waits_behind_only_a_window_of_another_agents_hundred(shop, rt, clock, store):
    save_flows(rt, "ada", 100)
    save_flows(rt, "bob", 1, at=at("01:01"))
    clock.advance("2h", workers=False)
    assert clock.messages == WINDOW + 1
    assert rt.why(clock.jobs(state="blocked")[0].routine).summary.startswith(
        "It waits its turn among the jobs of the agent 'ada'"
    )

    clock.advance()
    assert [run.routine for run in shop.ran].index("flow-bob-0") == WINDOW
    assert Counter(job.state for job in clock.jobs()) == {"succeeded": 101}
    assert working_keys(store) == []


def test_backpressure_defers_only_the_agent_and_queue_that_cause_it(make_shop):
    shop = make_shop(routines_flow_limit=10)
    rt, clock = shop.rt, shop.clock
    save_flows(rt, "ada", 15, queue="unread")
    rt.flows.save("elsewhere", at=at("01:01"), agent="ada", steps=["note"])
    save_flows(rt, "bob", 1, at=at("01:01"), queue="unread")
    clock.advance("2h", workers=False)

    assert Counter((job.agent, job.state) for job in clock.jobs()) == {
        ("ada", "queued"): WINDOW + 1,
        ("ada", "blocked"): 10 - WINDOW,
        ("ada", "deferred"): 5,
        ("bob", "queued"): 1,
    }
    rt.agents.delete("ada", with_routines=True)
    assert {job.state for job in clock.jobs(agent="ada")} == {"refused"}


def test_a_router_function_gives_an_agent_a_window_in_each_queue(make_shop):
    def by_routine(name, args, kwargs, options, **_):
        return {"queue": "even" if int(kwargs["routine"][-1]) % 2 == 0 else "odd"}

    shop = make_shop(task_routes=[by_routine])
    save_flows(shop.rt, "ada", 20)
    shop.clock.advance("1h", workers=False)
    assert Counter(job.queue for job in shop.clock.jobs(state="queued")) == {"even": WINDOW, "odd": WINDOW}


def test_manual_runs_and_jobs_with_no_agent_wait_for_no_window(shop, rt, clock):
    save_flows(rt, "ada", 10)
    rt.register_many({"id": n, "task": "shop.report", "at": at("01:00")} for n in range(10))
    clock.advance("1h", workers=False)
    assert rt.jobs.get(rt.flows.run("ada-0")).state == "queued"
    assert clock.messages == WINDOW + 10 + 1


def test_a_fan_outs_children_wait_in_the_store_and_each_runs_once(shop, rt, clock, store):
    digest(shop, 30)
    run_until_fanned(shop)
    parent = clock.jobs()[0]
    assert (clock.messages, parent.children) == (WINDOW, {"unfinished": 30})
    assert rt.store.shares.waiting().for_workers == {"celery": 30 - WINDOW}

    rt.agents.save("agent-020", active=False)
    rt.agents.pause("agent-021")
    clock.advance()
    assert sorted(shop.values()) == [f"agent-{n:03}" for n in range(30) if n not in (20, 21)]
    assert rt.jobs.get(parent.id).children == {"succeeded": 28, "skipped": 2}
    assert working_keys(store) == []


@pytest.mark.parametrize(
    ("overlap", "runs"), [("skip", [30, 0]), ("allow", [30, 30]), ("buffer", [30, 30]), ("replace", [0, 30])]
)
def test_overlap_holds_for_children_that_still_wait_their_turn(shop, rt, clock, overlap, runs):
    digest(shop, 30, overlap=overlap)
    run_until_fanned(shop)
    clock.advance("1h", workers=False)
    waiting = clock._worker._waiting
    waiting.insert(0, waiting.pop())  # The second parent overtakes the first one's children.
    clock._worker.run_one()
    clock.advance()

    slots = Counter(shop.slots())
    assert [slots[at("01:00")], slots[at("02:00")]] == runs
    assert all(job.ended_at for job in clock.jobs())
    assert len(clock.jobs()) == 62


def test_cancelling_a_fan_out_records_every_child(shop, rt, clock, store):
    digest(shop, 30)
    run_until_fanned(shop)
    parent = clock.jobs()[0].id
    assert len(rt.jobs.cancel(parent)) == 31
    clock.advance("1m")
    assert (shop.ran, rt.jobs.get(parent).children) == ([], {"cancelled": 30})
    assert working_keys(store) == []


@pytest.mark.parametrize("pattern", ["shares", "share:waiting:*", "share:window:*", "share_sizes"])
def test_the_watchdog_mends_a_share_whose_keys_are_gone(shop, rt, clock, store, pattern):
    save_flows(rt, "ada", 20)
    clock.advance("1h", workers=False)
    clock.advance("1m", workers=False)
    assert store.delete(*store.keys(PREFIX.replace("{", "\\{") + pattern))
    clock.jump("10s")
    rt.store.upkeep.watch(backlogs={})
    clock.advance("1m")
    assert Counter(job.state for job in clock.jobs()) == {"succeeded": 20}


def test_a_window_that_an_older_worker_left_full_is_emptied(shop, rt, clock, store):
    save_flows(rt, "ada", 20)
    clock.advance("1h", workers=False)
    (window,) = store.keys("*share:window:*")
    store.sadd(window, *(f"ended-{n}" for n in range(WINDOW)))
    clock.advance("1m")
    assert Counter(job.state for job in clock.jobs()) == {"succeeded": 20}


def end_as_the_first_release_would(store, job):
    """That release knows nothing of windows and shares, and leaves them as they are."""
    record = json.loads(store.hget(f"{PREFIX}jobs", job.id))
    store.zrem(f"{PREFIX}jobs:{job.state}" + (f":{job.queue}" if job.state == "queued" else ""), job.id)
    store.zadd(f"{PREFIX}jobs:succeeded", {job.id: record["since"]})
    store.hset(f"{PREFIX}jobs", job.id, json.dumps({**record, "state": "succeeded"}))


def test_a_window_is_refilled_in_whole_packs(shop, rt, clock):
    digest(shop, 50, pack=10)
    run_until_fanned(shop)
    for cancelled, queued in (6, 14), (4, 20):
        for job in clock.jobs(state="queued")[:cancelled]:
            rt.jobs.cancel(job.id)
        clock.advance("1s", workers=False)
        assert len(clock.jobs(state="queued")) == queued
    clock.advance("1m")
    assert len(shop.ran) == 40


@pytest.mark.parametrize(("pulls", "queued"), [(False, 40), (True, 20)])
def test_a_window_grows_with_its_pace_unless_its_packs_pull(shop, clock, pulls, queued):
    store = shop.rt.store
    digest(shop, 200, pack=10)
    run_until_fanned(shop)
    store.link.call("HSET", "workers", "w", json.dumps({"queues": ["celery"], "concurrency": 2, "active": 2}))
    clock.advance("1s", workers=False)
    ids = [job.id for job in clock.jobs(state="queued")]
    message = {"token": "t", "kind": "agent", "routine": "system-digest", "retries": 0, "pack": ids[0]}
    exchange = partial(
        store.jobs.exchange, message | {"worker": "w", "queue": "celery"}, outcomes=[], running=[]
    )
    share = store.link.call("ZRANGE", "shares", 0, 0)[0]
    exchange(start=ids[:10], pull=None)
    clock.advance(0.01, workers=False)
    exchange(start=[], pull={"share": share, "most": int(pulls), "steal": False})
    exchange(start=ids[10:], pull=None)
    clock.advance(0.01, workers=False)
    assert len(clock.jobs(state="queued")) == queued


@pytest.mark.parametrize(("next_slot", "rest"), [(60, 20), (0.005, 5)])
def test_a_beat_rests_after_a_small_refill_but_never_past_a_slot(shop, rt, clock, next_slot, rest):
    def turn():
        return rt.store.timers.due(offset=0, limit=10, foreign=[], can_send=True, limits={})["rest"]

    save_flows(rt, "ada", 20)
    clock.advance("2h", workers=False)
    save_flows(rt, "bob", 1, at=clock.now.timestamp() + next_slot)
    assert turn() == 0
    clock._worker.run_one()
    assert turn() == rest
