"""`rt.limit`: caps on running jobs and on starts, overall or for each agent."""

from collections import Counter
from datetime import timedelta

import pytest

from routines import InvalidInput
from tests.core.shop import at
from tests.core.test_fairness import digest, save_flows, working_keys


def most_within(moments, seconds):
    return max(sum(first <= m < first + timedelta(seconds=seconds) for m in moments) for first in moments)


def test_a_rate_holds_across_flows_fan_outs_and_tasks(shop, rt, clock):
    rt.limit("vendor", rate="5/s")
    digest(shop, 10, limits=["vendor"])
    save_flows(rt, "agent-000", 10, limits=["vendor"])
    rt.register_many(
        {"id": n, "task": "shop.report", "at": at("01:00"), "limits": ["vendor"]} for n in range(10)
    )
    clock.advance("61m")

    starts = [run.at for run in shop.ran]
    assert (len(starts), most_within(starts, 1)) == (30, 5)
    assert max(starts) == at("01:00:05")


def test_jobs_that_were_held_up_in_the_queue_do_not_start_in_a_burst(shop, rt, clock):
    rt.limit("vendor", rate="2/m")
    save_flows(rt, "ada", 6, limits=["vendor"])
    clock.advance("2h", workers=False)
    assert clock.messages == 2
    assert rt.why(clock.jobs(state="blocked")[0].routine).verdict == "blocked"
    assert [(limit.name, limit.waiting) for limit in rt.limits()] == [("vendor", 4)]
    clock.advance("5m")
    assert most_within([run.at for run in shop.ran], 60) == 2
    assert len(shop.ran) == 6


def test_agents_take_turns_at_a_limit_that_they_share(shop, rt, clock):
    rt.limit("vendor", rate="1/s")
    save_flows(rt, "ada", 50, limits=["vendor"])
    save_flows(rt, "bob", 2, at=at("01:00:05"), limits=["vendor"])
    clock.advance("2h")
    assert max(run.at for run in shop.ran if "bob" in run.routine) <= at("01:00:09")
    assert len(shop.ran) == 52


def test_a_retry_is_a_start(shop, rt, clock):
    rt.limit("vendor", rate="1/m")
    shop.hourly(limits=["vendor"])
    shop.error = OSError("down")
    clock.advance("90m")
    assert [run.at for run in shop.ran] == [at("01:00"), at("01:01"), at("01:02")]


def test_one_agents_limit_holds_up_no_other_agents_child(shop, rt, clock, store):
    rt.limit("syncs", running=1, per_agent=True)
    digest(shop, 10, limits=["syncs"], start=at("01:01"))
    seen = []

    @rt.step("long")
    def long(job, items):
        clock.advance("10m")
        seen.extend(shop.values())

    save_flows(rt, "agent-000", 1, steps=["long"], limits=["syncs"])
    clock.advance("90m")
    assert sorted(seen) == [f"agent-{n:03}" for n in range(1, 10)]
    assert shop.values()[-1] == "agent-000"
    assert working_keys(store) == []


@pytest.mark.parametrize("ending", ["cancel", "death"])
def test_a_job_counts_until_it_has_really_stopped(make_shop, ending):
    shop = make_shop(routines_agent_limit=1)
    rt, clock, meanwhile = shop.rt, shop.clock, []

    @rt.step("long")
    def long(job, items):
        if ending == "cancel":
            rt.jobs.cancel(job.id)
        clock.advance("2m")
        meanwhile.append(len(shop.ran))
        for _ in range(6 if ending == "death" else 0):  # Its lease runs out.
            clock.jump(4)
            rt.store.upkeep.watch(backlogs={})
        clock.advance()
        meanwhile.append(len(shop.ran))

    save_flows(rt, "ada", 1, steps=["long"], attempts=1)
    rt.flows.save("next", at=at("01:01"), agent="ada", steps=["note"])
    clock.advance("1h")
    clock.advance()
    assert meanwhile == [0, int(ending == "death")]
    assert len(shop.ran) == 1


def test_a_limited_job_is_published_once(make_shop):
    shop = make_shop(routines_agent_limit=1)
    save_flows(shop.rt, "ada", 5)
    shop.clock.advance("1h", workers=False)
    assert Counter(job.state for job in shop.clock.jobs()) == {"queued": 1, "blocked": 4}
    shop.clock.advance()
    assert (len(shop.ran), shop.rt.counters().get("duplicate")) == (5, None)


def test_a_job_whose_limit_no_beat_declares_waits_and_is_then_rejected(shop, rt, clock):
    rt.limit("vendor", running=1)
    shop.hourly(limits=["vendor"])
    rt.catalog.registry.limits.clear()
    clock.advance("64m")
    assert shop.states() == ["blocked"]
    clock.advance("2m")
    assert [(job.state, job.reason) for job in clock.jobs()] == [("rejected", "unknown limit: vendor")]


def test_limits_survive_an_export(shop, rt):
    rt.limit("b", running=1)
    rt.limit("a", rate="100/15m")
    shop.hourly(limits=["b", " a"])
    assert rt.flows.get("news").spec["limits"] == ["a", "b"]
    assert {change.outcome for change in rt.import_(rt.export())} == {"unchanged"}


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda rt: rt.limit("x"), "give running, rate or both"),
        (lambda rt: rt.limit("x", rate="fast"), "such as '5/s'"),
        (lambda rt: rt.limit("x", rate="0/s"), "rate: must be a whole number"),
        (lambda rt: rt.limit("x", rate="5/fortnight"), "rate: "),
        (lambda rt: rt.limit("a,b", running=1), "a limit's name"),
        (lambda rt: rt.limit("vendor", running=2), "declared twice"),
        (lambda rt: rt.flows.save("f", steps=["note"], limits="vendor"), "must be a list"),
        (lambda rt: rt.flows.save("f", steps=["note"], limits=["vendr"]), "did you mean 'vendor'"),
        (lambda rt: rt.register("r", "shop.report", every=5, limits=["no"]), "declare it with rt.limit"),
    ],
)
def test_mistakes_are_refused(rt, mistake, message):
    rt.limit("vendor", running=1)
    with pytest.raises(InvalidInput, match=message):
        mistake(rt)


def test_an_old_beat_that_lacks_a_limit_does_not_reject_what_has_long_waited_for_it(shop, rt, clock):
    rt.limit("vendor", rate="1/10m")
    save_flows(rt, "ada", 3, limits=["vendor"])
    clock.advance("68m")
    declared = rt.catalog.registry.limits.pop("vendor")
    clock.advance("1m")
    rt.catalog.registry.limits["vendor"] = declared
    clock.advance("20m")
    assert [job.state for job in clock.jobs()] == ["succeeded"] * 3


def test_all_children_are_rejected_together_for_an_unknown_limit(shop, rt, clock):
    rt.limit("vendor", running=1)
    digest(shop, 5, limits=["vendor"])
    clock.advance()
    rt.catalog.registry.limits.clear()
    clock._declare_code = clock._reviewer.declare_code
    clock.advance("30m")
    clock.advance("36m")
    assert clock.jobs()[0].children == {"rejected": 5}
