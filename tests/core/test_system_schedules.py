"""Recurring work declared in code, once a slot or once for each agent."""

from collections import Counter
from datetime import timedelta
from types import SimpleNamespace
from uuid import UUID

import pytest

from routines import NotFound, PermanentError
from tests.core.shop import at, hours
from tests.harness import wait_until


@pytest.fixture
def digest(shop):
    """Declare an hourly schedule that notes its agent, and fails for those in `digest.failing`."""

    def declare(**options):
        @shop.rt.system("digest", **{"every": "1h", "start": at("01:00"), "per_agent": True, **options})
        def run(job):
            shop.note(job, job.agent)
            if job.agent in declare.failing:
                raise PermanentError("no mailbox")

    declare.failing = set()
    return declare


def parents(clock):
    return [job for job in clock.jobs("system-digest") if job.kind == "system"]


def test_without_agents_it_runs_once_a_slot(shop, clock, digest):
    digest(per_agent=False)
    clock.advance("3h")
    assert (shop.slots(), shop.values()) == (hours(1, 2, 3), [None] * 3)


def test_each_active_agent_gets_one_job_a_slot_across_pages(shop, rt, clock, digest, monkeypatch):
    monkeypatch.setattr("routines.worker.fan_out.PAGE", 4)
    rt.agents.save_many({"id": f"{n:02}", "active": not 4 <= n < 9} for n in range(15))
    digest()
    clock.advance("2h")
    assert Counter((run.slot, run.value) for run in shop.ran) == Counter(
        (slot, f"{n:02}") for slot in hours(1, 2) for n in range(15) if not 4 <= n < 9
    )
    assert [(job.state, job.children) for job in parents(clock)] == [("succeeded", {"succeeded": 10})] * 2


@pytest.mark.parametrize("pack", [None, 2])
def test_the_parent_shows_how_its_children_ended(rt, clock, digest, pack):
    rt.agents.save_many(["ada", "bob", "cy", "di"])
    rt.agents.pause("di")
    digest(pack=pack)
    digest.failing = {"ada"}
    clock.advance("1h")
    digest.failing = {"ada", "bob", "cy"}
    clock.advance("1h")
    first, second = parents(clock)
    assert (first.state, first.children) == ("partial", {"succeeded": 2, "failed": 1, "skipped": 1})
    assert (second.state, second.reason) == ("failed", "4 of 4 agents did not succeed")
    assert [(job.agent, job.state) for job in rt.jobs.list(parent=first.id)] == [
        ("ada", "failed"),
        ("bob", "succeeded"),
        ("cy", "succeeded"),
        ("di", "skipped"),
    ]


def test_retrying_a_parent_runs_only_the_agents_that_failed(shop, rt, clock, digest):
    rt.agents.save_many(["ada", "bob"])
    digest()
    digest.failing = {"bob"}
    clock.advance("90m")
    digest.failing = set()
    again = rt.jobs.retry(parents(clock)[0].id)
    clock.advance()
    assert (shop.values(), shop.slots()) == (["ada", "bob", "bob"], hours(1, 1, 1))
    assert rt.jobs.get(again).children == {"succeeded": 1}


def test_a_slow_agent_holds_up_only_itself(shop, rt, clock):
    @rt.system("digest", every="1h", start=at("01:00"), per_agent=True)
    def digest(job):
        shop.note(job, job.agent)
        if (job.agent, job.slot) == ("ada", at("01:00")):
            clock.advance("150m")

    rt.agents.save_many(["ada", "bob"])
    clock.advance("4h")
    assert [run.at for run in shop.ran if run.value == "bob"] == hours(1, 2, 3, 4)
    of_ada = clock.jobs(agent="ada")
    assert [job.state for job in of_ada] == ["succeeded", "skipped", "skipped", "succeeded"]
    assert of_ada[1].reason == f"overlap with job {of_ada[0].id}"


def test_agents_can_come_from_a_function(shop, clock, digest):
    key = UUID(int=1)
    digest(
        agents=lambda: iter(
            [7, "ada", " ada", key, SimpleNamespace(id=8), {"id": "cy"}, None, ("row",), "a\nb"]
        )
    )
    clock.advance("1h")
    assert shop.values() == [str(key), "7", "8", "ada", "cy"]


def test_a_disabled_schedule_does_not_fire(rt, clock, digest):
    digest(per_agent=False, enabled=False)
    clock.advance("3h")
    assert (clock.jobs(), rt.get("system-digest").status) == ([], "disabled")


def test_an_enabled_function_is_followed_and_its_last_answer_stands(shop, clock, digest):
    answer = [True]
    digest(per_agent=False, enabled=lambda: 1 / answer[0] > 0)
    clock.advance("30m")
    for answer[0] in (1, 0, -1, 0, 1):
        clock.advance("1h")
    assert shop.slots() == hours(1, 2, 5)


def test_spread_gives_each_agent_a_stable_offset(shop, rt, clock, digest):
    rt.agents.save_many(range(20))
    digest(spread="30m")
    clock.advance("150m")
    offsets = {(run.value, run.at - run.slot) for run in shop.ran}
    assert (len(shop.ran), len(offsets), len({offset for _, offset in offsets})) == (40, 20, 20)
    assert timedelta(minutes=20) < max(offset for _, offset in offsets) < timedelta(minutes=30)


def test_a_run_late_in_the_spread_does_not_cost_its_agent_the_next_slot(shop, rt, clock):
    @rt.system("digest", every="1h", start=at("01:00"), per_agent=True, spread="1h")
    def digest(job):
        shop.note(job)
        clock.advance("59m")

    rt.agents.save("ada")
    clock.advance("4h")
    assert shop.ran[0].at > at("01:01")
    assert shop.slots()[:3] == hours(1, 2, 3)


def test_an_agent_that_is_switched_off_within_the_spread_is_left_out(shop, rt, clock, digest):
    rt.agents.save_many(["ada", "bob", "cy", "di"])
    digest(spread="30m")
    clock.advance("1h")
    rt.agents.save("bob", active=False)
    rt.agents.delete("cy")
    clock.advance("30m")
    assert sorted(shop.values()) == ["ada", "di"]
    assert parents(clock)[0].children == {"succeeded": 2, "skipped": 2}


def test_pack_sends_fewer_messages_for_the_same_jobs(shop, rt, clock, digest):
    rt.agents.save_many(range(25))
    digest(pack=10)
    sent = []

    @rt.system("probe", at=at("01:00") + timedelta(milliseconds=1))
    def probe(job):
        sent.append(clock.messages)

    clock.advance("61m", workers=False)
    clock.advance()
    assert (sent, len(set(shop.values())), len(shop.ran)) == ([3], 25, 25)


def test_a_slow_agent_does_not_hold_up_the_rest_of_its_pack(shop, rt, clock, monkeypatch):
    monkeypatch.setattr("routines.worker.pack._LONGEST_WAIT", 0.2)

    @rt.system("digest", at=at("01:00"), per_agent=True, pack=10)
    def digest(job):
        if job.agent == "ada":
            wait_until(lambda: clock.advance() or len(shop.ran) == 2)
        shop.note(job, job.agent)

    rt.agents.save_many(["ada", "bob", "cy"])
    clock.advance("1h")
    assert (sorted(shop.values()[:2]), shop.values()[2:]) == (["bob", "cy"], ["ada"])


def test_cancelling_a_parent_cancels_its_children(shop, rt, clock, digest):
    rt.agents.save_many(["ada", "bob"])
    digest(spread="30m")
    clock.advance("1h")
    (parent,) = parents(clock)
    assert (parent.state, parent.children) == ("fanned", {"unfinished": 2})
    assert len(rt.jobs.cancel(parent.id)) == 3
    clock.advance("90m")
    assert shop.slots() == hours(2, 2)
    assert parents(clock)[0].children == {"cancelled": 2}


def test_run_now_ignores_the_spread_and_can_name_one_agent(shop, rt, clock, digest):
    rt.agents.save_many(["ada", "bob"])
    digest(spread="30m")
    rt.run("system-digest")
    clock.advance()
    rt.run("system-digest", agent="bob")
    clock.advance()
    assert shop.values() == ["ada", "bob", "bob"]
    with pytest.raises(NotFound, match=r"^agent: .*did you mean 'bob'"):
        rt.run("system-digest", agent="bobb")
