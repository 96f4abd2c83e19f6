"""Agents and fan-outs take turns: only a queue's window of their jobs is with the broker at a time."""

import json
from collections import Counter

import pytest

from tests.core.shop import PREFIX, at, contents
from tests.machine.invariants import WORKING_KEYS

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
    return [key for key in contents(store) if key.startswith(WORKING_KEYS)]


def test_one_flow_waits_behind_only_a_window_of_another_agents_hundred(shop, rt, clock, store):
    save_flows(rt, "ada", 100)
    save_flows(rt, "bob", 1, at=at("01:01"))
    clock.advance("2h", workers=False)
    assert clock.messages == WINDOW
    assert rt.why(clock.jobs(state="blocked", agent="ada")[0].routine).summary.startswith(
        "It waits its turn among the jobs of the agent 'ada'"
    )

    clock.advance()
    assert [run.routine for run in shop.ran].index("flow-bob-0") == WINDOW + 1  # Ada had arrived first.
    assert Counter(job.state for job in clock.jobs()) == {"succeeded": 101}
    assert working_keys(store) == []


def test_backpressure_defers_only_the_agent_and_queue_that_cause_it(make_shop):
    shop = make_shop(routines_flow_limit=10)
    rt, clock = shop.rt, shop.clock
    save_flows(rt, "ada", 19, queue="unread")
    rt.flows.save("elsewhere", at=at("01:01"), agent="ada", steps=["note"])
    save_flows(rt, "bob", 1, at=at("01:01"), queue="unread")
    clock.advance("2h", workers=False)

    assert Counter((job.agent, job.state) for job in clock.jobs()) == {
        ("ada", "queued"): WINDOW + 1,
        ("ada", "blocked"): 10,
        ("ada", "deferred"): 5,
        ("bob", "blocked"): 1,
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


def test_jobs_with_no_agent_wait_for_no_window_and_a_manual_run_goes_first_among_its_agents(shop, rt, clock):
    save_flows(rt, "ada", 10)
    rt.register_many({"id": n, "task": "shop.report", "at": at("01:00")} for n in range(10))
    clock.advance("1h", workers=False)
    manual = rt.flows.run("ada-0")
    assert clock.messages == WINDOW + 10
    while rt.jobs.counts()["blocked"] == 10 - WINDOW + 1:
        clock._worker.run_one()
        clock.advance(workers=False)
    assert rt.jobs.get(manual).state == "queued"


def test_a_fan_outs_children_wait_in_the_store_and_each_runs_once(shop, rt, clock, store):
    digest(shop, 30)
    run_until_fanned(shop)
    parent = clock.jobs()[0]
    assert (clock.messages, parent.children) == (WINDOW, {"unfinished": 30})
    assert [(queue.name, queue.waiting) for queue in rt.queues()] == [("celery", 30 - WINDOW)]
    assert len(clock.jobs()) == 1 + WINDOW + 1  # The rest wait behind that one, with no record.

    rt.agents.save("agent-020", active=False)
    clock.advance()
    assert sorted(shop.values()) == [f"agent-{n:03}" for n in range(30) if n != 20]
    assert rt.jobs.get(parent.id).children == {"succeeded": 29, "skipped": 1}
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
    assert [sum(job.children.values()) for job in clock.jobs() if job.kind == "system"] == [30, 30]


def test_cancelling_a_fan_out_records_every_child(shop, rt, clock, store):
    digest(shop, 30)
    run_until_fanned(shop)
    parent = clock.jobs()[0].id
    assert len(rt.jobs.cancel(parent)) == 31
    clock.advance("1m")
    assert (shop.ran, rt.jobs.get(parent).children) == ([], {"cancelled": 30})
    assert working_keys(store) == []


@pytest.mark.parametrize("pattern", ["waiting", "resources", "rota:*", "window:*", "windows", "headway"])
def test_the_watchdog_mends_a_wait_whose_keys_are_gone(shop, rt, clock, store, pattern):
    save_flows(rt, "ada", 20)
    clock.advance("1h", workers=False)
    clock.advance("1m", workers=False)
    assert store.delete(*store.keys(PREFIX.replace("{", "\\{") + pattern))
    clock.jump("10s")
    list(clock._reviewer.review_waiting())
    clock.advance("1m")
    assert Counter(job.state for job in clock.jobs()) == {"succeeded": 20}


def test_a_window_that_is_full_of_strays_is_emptied(shop, rt, clock, store):
    save_flows(rt, "ada", 20)
    clock.advance("1h", workers=False)
    (window,) = store.keys("*:window:*")
    store.zadd(window, {f"ended-{n}": 0 for n in range(WINDOW)})
    store.hset(f"{PREFIX}windows", "celery", json.dumps({"work": 0, "messages": 2 * WINDOW}))
    clock.advance("1m")
    clock.advance("1m")
    assert Counter(job.state for job in clock.jobs()) == {"succeeded": 20}
