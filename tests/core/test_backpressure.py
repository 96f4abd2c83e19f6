"""The limit on unfinished flow jobs, and the cap on one agent's running jobs."""

from collections import Counter

import pytest

from tests.core.shop import at, hours
from tests.core.test_fairness import WINDOW


@pytest.fixture
def shop(make_shop):
    return make_shop(routines_flow_limit=2, routines_agent_limit=2)


def test_flows_over_the_limit_are_deferred_on_an_unchanged_grid(shop, rt, clock):
    for n in range(WINDOW + 6):
        shop.hourly(n)
    clock.advance("1h", workers=False)
    assert Counter(job.state for job in clock.jobs()) == {"queued": WINDOW, "blocked": 2, "deferred": 4}

    clock.advance("10m", workers=False)
    assert clock.messages == WINDOW
    assert {routine.next_run for routine in rt.list(kind="flow")} == {at("02:00")}
    clock.advance("1m")
    assert [(run.slot, run.at) for run in shop.ran] == [(at("01:00"), at("01:10"))] * (WINDOW + 6)
    assert sum(job.was_deferred for job in clock.jobs()) == 4


def test_a_burst_that_workers_clear_does_not_wait(shop, clock):
    for n in range(20):
        shop.hourly(n)
    clock.advance("1h")
    assert [run.at for run in shop.ran] == hours(1) * 20


@pytest.mark.parametrize("overlap", ["skip", "allow"])
def test_a_flow_has_one_deferral_pending(shop, rt, clock, overlap):
    for id in range(WINDOW + 2):
        rt.flows.save(id, at=at("00:30"), steps=["note"])
    shop.hourly(every="10s", overlap=overlap)
    clock.advance("65m", workers=False)
    assert shop.states() == ["deferred"]
    assert [skip.count for skip in rt.skips("flow-news")] == [30]


def test_manual_runs_system_schedules_and_plain_tasks_are_exempt(shop, rt, clock):
    for n in range(WINDOW + 3):
        shop.hourly(n)
    rt.system("digest", at=at("01:01"))(shop.note)
    rt.register("report", "shop.report", at=at("01:01"))
    clock.advance("61m", workers=False)
    rt.flows.run(0)
    assert Counter(job.state for job in clock.jobs()) == {"queued": WINDOW + 3, "blocked": 2, "deferred": 1}


def test_one_agent_cannot_fill_the_workers(make_shop):
    shop = make_shop(routines_agent_limit=2)
    running = Counter()

    @shop.rt.step("slow")
    def slow(job, items):
        running[job.agent] += 1
        shop.note(job, (job.agent, running[job.agent]))
        shop.clock.advance("1m")
        running[job.agent] -= 1

    shop.rt.agents.save_many(["ada", "bob"])
    for n, agent in enumerate(["ada"] * 6 + ["bob"]):
        shop.rt.flows.save(n, at=at("01:00"), agent=agent, steps=["slow"])
    shop.clock.advance("2h")
    assert max(count for _, count in shop.values()) == 2
    assert [run.at for run in shop.ran if run.value[0] == "bob"] == hours(1)
    assert [(job.state, job.attempts) for job in shop.clock.jobs()] == [("succeeded", 1)] * 7
