"""Agents' weights and own limits, `rt.set_limit`, `job.acquire` and `RetryAfter(limit=)`."""

from collections import Counter

import pytest

from routines import Conflict, InvalidInput, RetryAfter, acting_as, current_job
from tests.core.shop import at
from tests.core.test_fairness import digest, save_flows
from tests.core.test_limits import most_within


def times(shop, agent=""):
    return [run.at for run in shop.ran if run.routine.startswith(f"flow-{agent}")]


def test_weights_divide_the_workers_time(shop, rt, clock):
    @rt.step("work")
    def work(job, items):
        shop.note(job, job.agent)
        clock.jump(1)

    save_flows(rt, "ada", 60, steps=["work"])
    save_flows(rt, "bob", 60, steps=["work"])
    rt.agents.save("ada", weight=3)
    clock.advance("2h")
    assert Counter(shop.values()[10:50]) == pytest.approx({"ada": 30, "bob": 10}, abs=2)


def test_an_agents_own_numbers_outrank_those_that_were_set_and_those_the_codes(shop, rt, clock):
    rt.limit("exports", rate="1/h", running=5, per_agent=True)
    for agent in ("ada", "bob"):
        save_flows(rt, agent, 6, limits=["exports"])
    rt.agents.save("ada", limits={"exports": {"rate": "4/h"}})
    clock.advance("61m")
    assert (len(times(shop, "ada")), len(times(shop, "bob"))) == (4, 1)
    rt.set_limit("exports", rate="2/h")
    clock.advance()
    assert (len(times(shop, "ada")), len(times(shop, "bob"))) == (4, 2)
    rt.agents.save("bob", limits={"exports": {"rate": "10/s"}})  # The hour's permits are in nobody's way.
    clock.advance()
    assert len(times(shop, "bob")) == 6


def test_a_plan_may_raise_the_agent_limit(make_shop):
    shop = make_shop(routines_agent_limit=1)
    save_flows(shop.rt, "ada", 5)
    shop.rt.agents.save("ada", limits={"routines_agent_limit": {"running": 3}})
    shop.clock.advance("1h", workers=False)
    assert shop.clock.messages == 3


def test_a_plan_is_kept_until_it_is_given_again_and_goes_with_its_agent(rt):
    rt.limit("syncs", running=1, per_agent=True)
    limits = {"syncs": {"running": 10, "rate": "100/15m"}}
    assert rt.agents.save("ada", weight=2.5, limits=limits) == "created"
    assert rt.agents.save("ada", weight=2.5, limits=limits) == "unchanged"
    rt.agents.save("ada", tz="Asia/Tokyo")
    assert (rt.agents.get("ada").weight, rt.agents.get("ada").limits) == (2.5, limits)
    assert rt.agents.save("ada", weight=1) == "updated"
    assert rt.audit()[0].detail == "weight: 2.5 → (none)"
    rt.agents.save("ada", weight=2)
    rt.agents.delete("ada")
    rt.agents.save("ada")
    assert (rt.agents.get("ada").weight, rt.agents.get("ada").limits) == (1, {})


def test_a_source_gives_plans(rt, clock):
    rt.limit("syncs", running=1, per_agent=True)
    row = {"id": "ada", "weight": 3, "limits": {"syncs": {"running": 10}}}
    rt.source("tenants", of="agents")(lambda: [row])
    clock.advance("2m")
    assert (rt.agents.get("ada").weight, rt.agents.get("ada").limits) == (3, row["limits"])
    with pytest.raises(Conflict):
        rt.agents.save("ada", weight=5)
    row.update(weight=None, limits=None)
    clock.advance("2m")
    assert (rt.agents.get("ada").weight, rt.agents.get("ada").limits) == (1, {})


def test_a_backup_has_plans_and_what_was_set(rt, store):
    rt.limit("syncs", running=1, per_agent=True)
    rt.agents.save("ada", weight=3, limits={"syncs": {"rate": "7/1500ms"}})
    rt.set_limit("syncs", running=2)
    before, backup = rt.agents.get("ada"), rt.export()
    store.flushall()
    rt.import_(backup)
    assert (rt.agents.get("ada"), rt.limits()[0].set_to) == (before, {"running": 2})
    assert {change.outcome for change in rt.import_(backup)} == {"unchanged"}


def test_what_was_set_outranks_the_code_until_it_is_reset_and_is_audited(shop, rt, clock):
    rt.limit("vendor", rate="5/m", running=9)
    save_flows(rt, "ada", 20, limits=["vendor"])
    clock.advance("1h", workers=False)  # Five are on their way already.
    with acting_as("cy"):
        assert [rt.set_limit("vendor", rate="2/m") for _ in range(2)] == [True, False]
    clock.advance("150s")
    assert (len(shop.ran), most_within(times(shop), 60)) == (6, 2)
    assert rt.limits()[0].allows.startswith("9 at once and 2 starts")
    assert (rt.audit()[0].by, rt.audit()[0].action, rt.audit()[0].target) == ("cy", "limit set", "vendor")
    assert rt.set_limit("vendor")
    clock.advance()
    assert (len(shop.ran), rt.limits()[0].set_to) == (9, None)


@pytest.mark.parametrize("is_async", [False, True])
def test_requests_keep_to_a_rate(shop, rt, clock, is_async):
    rt.limit("vendor", rate="5/s")

    def pages(job, items):
        for page in range(3):
            if page:
                job.acquire("vendor")
            shop.note(job)

    async def async_pages(job, items):
        for page in range(3):
            if page:
                await job.acquire("vendor")
            shop.note(job)

    rt.step("pages")(async_pages if is_async else pages)
    save_flows(rt, "ada", 10, steps=["pages"], limits=["vendor"], pack=1)
    clock.advance("61m")
    assert (len(shop.ran), most_within(times(shop), 1)) == (30, 5)
    assert max(times(shop)) < at("01:00:10")


def test_a_wait_that_would_outlast_the_timeout_frees_the_worker(shop, rt, clock):
    rt.limit("vendor", rate="1/h")
    rt.step("two")(lambda job, items: [job.acquire("vendor") for _ in range(2)] and None)
    save_flows(rt, "ada", 1, steps=["two"], timeout="1m")
    clock.advance("61m")
    (job,) = clock.jobs()
    assert (job.state, job.due_at) == ("waiting", at("02:00"))
    assert "has no permit within the job's timeout" in job.error


def test_a_ban_holds_every_agent_also_those_on_their_way(shop, rt, clock):
    rt.limit("vendor", running=50)
    digest(shop, 20, limits=["vendor"])
    shop.error = RetryAfter(60, limit="vendor")
    clock.advance("3630s")
    assert len(shop.ran) == 1
    assert rt.limits()[0].held_until == at("01:01")
    rt.store.roster.beat_heartbeat("beat", {"host": "here", "pid": 1}, None)
    info = {"name": "w", "host": "here", "pid": 2, "queues": ["celery"], "active": 0, "concurrency": 1}
    rt.store.roster.worker_heartbeat("worker", info=info, tasks=list, received={}, queues=["celery"])
    assert "RetryAfter holds until" in rt.why("system-digest").details[0]
    shop.error = None
    clock.advance("1m")
    assert [run.at for run in shop.ran[1:]] == [at("01:01")] * 20


def test_a_ban_holds_the_rest_of_a_pack(shop, rt, clock):
    rt.limit("vendor", running=50)
    digest(shop, 20, limits=["vendor"], pack=10)
    shop.error = RetryAfter(60, limit="vendor")
    clock.advance("3630s")
    assert len(shop.ran) == 1


def test_a_ban_under_a_per_agent_limit_is_that_agents_and_a_reset_lifts_it(shop, rt, clock):
    rt.limit("api", running=1, per_agent=True)

    @shop.app.task(name="shop.call", shared=False)
    def call():
        shop.note(job := current_job(), job.agent)
        if shop.values() == ["ada"]:
            raise RetryAfter(3600, limit="api")

    rt.allow(call)
    rt.agents.save_many(["ada", "bob"])
    for minute, agent in enumerate(["ada", "ada", "bob"]):
        rt.register(minute, call, at=at(f"01:0{minute}"), agent=agent, limits=["api"])
    clock.advance("70m")
    assert shop.values() == ["ada", "bob"]
    assert rt.set_limit("api")
    clock.advance()
    assert shop.values() == ["ada", "bob", "ada"]


def test_a_misspelt_limit_in_a_job_is_named(shop, rt, clock):
    rt.limit("vendor", running=1)
    shop.hourly()
    shop.error = RetryAfter(60, limit="vendr")
    rt.step("more")(lambda job, items: job.acquire("vendor"))
    shop.hourly("other", steps=["more"])
    clock.advance("1h")
    assert "did you mean 'vendor'" in clock.jobs("flow-news")[0].error
    assert "has no rate" in clock.jobs("flow-other")[0].error


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        *[(lambda rt, w=w: rt.agents.save("a", weight=w), "weight: ") for w in (0, True, "3", float("nan"))],
        (lambda rt: rt.agents.save("a", limits=["syncs"]), "must be a table"),
        (lambda rt: rt.agents.save("a", limits={"sync": {"running": 1}}), "did you mean 'syncs'"),
        (lambda rt: rt.agents.save("a", limits={"syncs": {}}), "give running, rate or both"),
        (lambda rt: rt.agents.save("a", limits={"syncs": {"runing": 1}}), "did you mean 'running'"),
        (lambda rt: rt.agents.save("a", limits={"vendor": {"running": 1}}), "all agents share"),
        (lambda rt: rt.set_limit("vendr"), "did you mean 'vendor'"),
        (lambda rt: rt.set_limit("vendor", running=0), "running: "),
    ],
)
def test_mistakes_are_refused(rt, mistake, message):
    rt.limit("vendor", running=1)
    rt.limit("syncs", running=1, per_agent=True)
    with pytest.raises(InvalidInput, match=message):
        mistake(rt)
    assert (rt.agents.get("a"), rt.audit()) == (None, [])
