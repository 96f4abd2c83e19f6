"""Agents share a queue's workers by time. The clock's worker stands for one process."""

from collections import Counter

import pytest

from tests.core.shop import at


@pytest.fixture
def tenants(shop):
    """Return a function that gives agents jobs of one length. Each notes its agent as it starts."""
    rt, clock = shop.rt, shop.clock
    rt.store.waiting.set_readers({"celery": 1})

    @rt.step("nap")
    def nap(job, items, *, seconds: float):
        shop.note(job, job.agent)
        clock.jump(seconds)
        clock.advance(workers=False)  # A beat looks meanwhile.

    def add(agents, each, seconds, due="01:00"):
        rt.agents.save_many(agents)
        steps = [{"use": "nap", "seconds": seconds}]
        rt.flows.save_many(
            {"id": f"{agent}-{due}-{n}", "at": at(due), "agent": agent, "steps": steps}
            for agent in agents
            for n in range(each)
        )

    return add


def wait_of(shop, agent):
    return [(run.at - run.slot).total_seconds() for run in shop.ran if run.value == agent]


def test_a_newcomer_waits_for_one_window_however_many_agents_are_busy(shop, tenants):
    tenants([f"old-{n}" for n in range(50)], 4, 0.01)
    tenants(["new"], 1, 0.01, due="01:00:01")
    shop.clock.advance("2h")
    assert (len(shop.ran), wait_of(shop, "new")[0] <= 0.3) == (201, True)


def test_a_newcomer_takes_the_next_free_process_behind_long_jobs(shop, tenants):
    tenants(["a", "b", "c"], 5, 10)
    tenants(["new"], 1, 0.01, due="01:00:45")
    shop.clock.advance("2h")
    assert wait_of(shop, "new") == [5]


def test_time_is_shared_and_not_turns(shop, tenants):
    tenants(["slow"], 10, 1)
    tenants(["quick"], 100, 0.03)
    shop.clock.advance("2h")
    until_quick_is_done = shop.values()[: len(shop.ran) - shop.values()[::-1].index("quick")]
    assert 3 <= Counter(until_quick_is_done)["slow"] <= 5


def test_jobs_that_were_taken_for_quick_ones_wait_their_turn_again(shop, tenants):
    tenants(["quick"], 30, 0.01, due="00:30")
    tenants(["slow"], 20, 20)
    tenants(["new"], 1, 0.01, due="01:00:05")
    shop.clock.advance("2h")
    assert wait_of(shop, "new") == [15]
    assert {(job.state, job.attempts) for job in shop.clock.jobs()} == {("succeeded", 1)}


def test_a_priority_orders_an_agents_waiting_jobs(shop, rt, clock):
    rt.agents.save("ada")
    rt.flows.save_many({"id": n, "at": at("01:00"), "agent": "ada", "steps": ["note"]} for n in range(10))
    rt.flows.save("urgent", at=at("01:01"), agent="ada", steps=["note"], priority=9)
    clock.advance("2h", workers=False)
    clock.advance()
    assert [run.routine for run in shop.ran].index("flow-urgent") == 4
