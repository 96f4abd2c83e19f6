"""A retry repeats nothing, a repeated request makes one job, and a cancelled job counts until it stops."""

import pytest

from routines import Conflict, InvalidInput, PermanentError
from routines.worker.shutdown import set_shutting_down
from tests.core.shop import PREFIX, at


@pytest.fixture
def invoice(shop, rt):
    """A per-agent schedule. It notes the agents that it has served, and fails for those in `failing`."""

    def declare(agents, failing=(), **options):
        rt.agents.save_many(agents)
        declare.failing = set(failing)

        @rt.system("invoice", every="1d", start=at("01:00"), per_agent=True, attempts=1, **options)
        def run(job):
            declare.before(job)
            if job.agent in declare.failing:
                raise PermanentError("no")
            shop.note(job, job.agent)

        shop.clock.advance("1h")
        declare.failing = set()
        return rt.jobs.list(routine="system-invoice")[0].id

    declare.before = lambda job: None
    return declare


@pytest.fixture
def steps(shop, rt):
    """Steps that note their names, and then call what the test has put under those."""
    hooks = {}
    for name in "abc":

        @rt.step(name)
        def step(job, items, *, fail: bool = False, name=name):
            shop.note(job, (name, items))
            hooks.pop(name, lambda job: None)(job)
            if fail:
                raise PermanentError("no")
            return [*items, name]

    return hooks


def child(rt, parent, agent):
    return rt.jobs.list(parent=parent, agent=agent)[0]


def names(shop):
    return "".join(name for name, _ in shop.values())


@pytest.mark.parametrize("pause", [None, 0, "1m"])
def test_a_child_then_its_parent_twice_serves_each_agent_once(shop, rt, clock, invoice, pause):
    parent = invoice(["ada", "bob", "cy", "di"], failing=["bob", "cy", "di"])
    alone = rt.jobs.retry(child(rt, parent, "bob").id)
    if pause is not None:
        clock.advance(pause)
    plan = rt.jobs.plan_retry(parent)
    assert (plan.count, plan.left_out) == (2, {"under way" if pause is None else "succeeded": 1})
    again = rt.jobs.retry(parent)
    assert rt.jobs.retry(parent) == again
    clock.advance("1m")
    for id in (parent, again, alone, child(rt, parent, "cy").id):
        with pytest.raises(Conflict, match="succeeded"):
            rt.jobs.retry(id)
    assert sorted(shop.values()) == ["ada", "bob", "cy", "di"]
    assert (rt.jobs.get(parent).retried_as, rt.jobs.get(again).retry_of) == (again, parent)
    old, new = child(rt, parent, "cy"), child(rt, again, "cy")
    assert (old.retried_as, new.retry_of) == (new.id, old.id)


def test_a_child_that_is_retried_while_its_parents_retry_is_queued_runs_once(shop, rt, clock, invoice):
    parent = invoice(["ada", "bob"], failing=["ada", "bob"])
    again = rt.jobs.retry(parent)
    rt.jobs.retry(child(rt, parent, "bob").id)
    clock.advance()
    assert sorted(shop.values()) == ["ada", "bob"]
    assert rt.jobs.get(again).children == {"succeeded": 1}


def test_a_fan_out_cancelled_at_38_of_120_is_retried_for_the_other_82(shop, rt, clock, invoice):
    def cancel_during_the_38th(job):
        if len(shop.ran) == 37:
            rt.jobs.cancel(rt.jobs.get(job.id).parent)

    invoice.before = cancel_during_the_38th
    agents = [f"{n:03}" for n in range(120)]
    parent = invoice(agents)
    assert (len(shop.ran), rt.jobs.plan_retry(parent).count) == (38, 82)
    rt.jobs.retry(parent)
    clock.advance("1m")
    assert sorted(shop.values()) == agents


def test_a_fan_out_that_broke_off_is_retried_for_those_it_never_reached(
    shop, rt, clock, invoice, monkeypatch
):
    def break_off(*args):
        yield ["ada", "bob"]
        raise PermanentError("no")

    with monkeypatch.context() as patch:
        patch.setattr("routines.worker.fan_out_agents.FanOutAgents._candidates", break_off)
        parent = invoice(["ada", "bob", "cy", "di"], failing=["bob"])
    rt.agents.pause("di")
    rt.jobs.retry(parent)
    clock.advance("1m")
    rt.agents.resume("di")
    assert rt.jobs.plan_retry(parent).count == 1
    rt.jobs.retry(parent)
    clock.advance()
    assert sorted(shop.values()) == ["ada", "bob", "cy", "di"]


def test_paused_inactive_and_deleted_agents_are_left_out_and_it_says_so(shop, rt, clock, invoice):
    agents = ["ada", "deleted", "inactive", "paused"]
    parent = invoice(agents, failing=agents)
    rt.agents.pause("paused")
    rt.agents.save("inactive", active=False)
    rt.agents.delete("deleted")
    rt.agents.save("new")
    for agent in agents[1:]:
        with pytest.raises(Conflict, match=f"the agent '{agent}' (is|has been) {agent}"):
            rt.jobs.retry(child(rt, parent, agent).id)
    assert rt.jobs.plan_retry(parent).left_out == dict.fromkeys(agents[1:], 1)
    again = rt.jobs.retry(parent)
    clock.advance("1m")
    assert [job.reason for job in rt.jobs.list(parent=again, state="skipped")] == agents[1:]
    rt.agents.resume("paused")
    rt.jobs.retry(parent)
    clock.advance()
    assert shop.values() == ["ada", "paused"]


def test_why_does_not_advise_a_retry_that_a_pause_would_refuse(rt, clock, invoice):
    parent = invoice(["ada", "bob"], failing=["ada", "bob"])
    rt.agents.pause("bob")
    rt.jobs.retry(parent)
    clock.advance("1m")
    assert rt.why("system-invoice").advice.startswith("Resume those that are paused")


def test_an_agent_that_the_function_no_longer_gives_is_left_out(shop, rt, clock, invoice):
    agents = ["ada", "bob"]

    @rt.system("own", every="1d", start=at("01:00"), agents=lambda: agents, attempts=1)
    def own(job):
        shop.note(job, job.agent)

    shop.error = OSError("down")
    clock.advance("1h")
    shop.error, agents[1:] = None, []
    parent = rt.jobs.list(routine="system-own")[0].id
    assert rt.jobs.plan_retry(parent).left_out == {"deleted": 1}
    rt.jobs.retry(parent)
    clock.advance()
    assert shop.values()[2:] == ["ada"]


def test_why_says_that_two_are_still_failed_when_one_of_three_is_retried(rt, clock, invoice):
    parent = invoice(["ada", "bob", "cy"], failing=["ada", "bob", "cy"])
    rt.jobs.retry(child(rt, parent, "bob").id)
    clock.advance("1m")
    answer = rt.why("system-invoice")
    assert (answer.verdict, "2 agents" in answer.summary) == ("partial", True)
    assert f"jobs retry {parent}" in answer.advice
    rt.jobs.retry(parent)
    clock.advance("1m")
    assert rt.why("system-invoice").verdict == "ran"


def test_a_rerun_repeats_everything_once_and_leaves_nothing_to_retry(shop, rt, clock, invoice):
    parent = invoice(["ada", "bob"], failing=["bob"])
    again = rt.jobs.rerun(parent)
    assert rt.jobs.rerun(parent) == again
    with pytest.raises(Conflict, match="has not ended"):
        rt.jobs.retry(child(rt, parent, "bob").id)
    clock.advance("1m")
    for id in (parent, child(rt, parent, "bob").id):
        with pytest.raises(Conflict, match="jobs rerun"):
            rt.jobs.retry(id)
    assert sorted(shop.values()) == ["ada", "ada", "bob"]
    assert (rt.jobs.get(again).rerun_of, rt.jobs.get(again).slot) == (parent, at("01:00"))


def test_failures_are_retried_in_bulk_and_only_those_that_were_counted(shop, rt, clock, invoice):
    shop.hourly(attempts=1, steps=["note"])
    shop.error = OSError("down")
    invoice(["ada", "bob", "cy"])
    rt.agents.pause("cy")
    shown = rt.jobs.retry_many(dry_run=True)
    assert (shown.count, shown.left_out, shown.jobs) == (3, {"paused": 1}, [])
    assert rt.jobs.retry_many(agent="ada", dry_run=True).count == 1
    clock.advance("1h")
    assert rt.jobs.retry_many(routine="flow-news", since=at("01:30"), dry_run=True).count == 1
    shop.error, shop.ran[:] = None, []
    done = rt.jobs.retry_many(ended_by=shown.ended_by)
    assert (done.count, len(done.jobs), rt.jobs.retry_many(ended_by=shown.ended_by).count) == (3, 2, 0)
    clock.advance()
    assert shop.slots() == [at("01:00")] * 3
    with pytest.raises(InvalidInput, match="state"):
        rt.jobs.retry_many(state="succeeded")


def test_a_retry_resumes_at_the_step_that_failed_and_takes_up_its_fix(shop, rt, clock, steps, store):
    rt.flows.save("f", steps=["a", {"use": "b", "fail": True}, "c"])
    first = rt.flows.run("f", items=[1])
    clock.advance()
    assert rt.jobs.plan_retry(first).resumes
    second = rt.jobs.retry(first)
    clock.advance("1m")
    rt.flows.save("f", steps=["a", "b", "c"])
    third = rt.jobs.retry(first)
    clock.advance()
    assert shop.values() == [("a", [1]), *[("b", [1, "a"])] * 3, ("c", [1, "a", "b"])]
    assert rt.jobs.get(third).retry_of == second
    assert [step.state for step in rt.jobs.get(third).steps] == ["succeeded"] * 3
    assert not store.exists(*(PREFIX + key for key in ("progress", "kept", "kept:order")))


def test_a_retry_does_not_repeat_items_that_a_later_run_has_handled(shop, rt, clock):
    @rt.step("fresh")
    def fresh(job, items):
        return job.unseen(["x", "y"])

    shop.hourly(steps=["fresh", "note"], attempts=1)
    shop.error = OSError("down")
    clock.advance("1h")
    shop.error = None
    clock.advance("1h")
    rt.jobs.retry(clock.jobs()[0].id)
    clock.advance()
    assert shop.values() == [["x", "y"]] * 2  # The failure, and the next run.


def test_kept_checkpoints_are_bounded_and_a_retry_without_its_own_is_refused(shop, rt, clock, steps, store):
    @rt.step("large")
    def large(job, items):
        return ["x" * 3_900_000]

    rt.flows.save("f", steps=["large", {"use": "b", "fail": True}])
    ids = []
    for _ in range(9):
        ids.append(rt.flows.run("f"))
        clock.advance(1)
    assert set(store.hkeys(PREFIX + "kept")) == set(ids[1:])
    with pytest.raises(Conflict, match="no longer kept"):
        rt.jobs.retry(ids[0])
    assert rt.jobs.rerun(ids[0])
    rt.jobs.cancel(rt.jobs.get(ids[0]).retried_as)
    clock.jump("400d")
    list(rt.store.retention.trim())
    assert not store.exists(PREFIX + "kept")
    assert not store.hexists(PREFIX + "meta", "kept_bytes")


def test_a_cancelled_flow_is_stopping_until_its_step_ends(shop, rt, clock, steps):
    seen = []

    def cancel_7_s_into_30(job):
        clock.jump(7)
        rt.jobs.cancel(job.id)
        seen.extend([rt.jobs.get(job.id), rt.jobs.counts()["running"], rt.jobs.plan_retry(job.id).refusal])
        seen.append([rt.jobs.list(state="running", **more).total for more in ({}, {"routine": "flow-news"})])
        clock.advance(3, workers=False)
        clock.jump(20)

    steps["a"] = cancel_7_s_into_30
    shop.hourly(steps=["a", "b"], every=10, end=at("01:00:10"))
    clock.advance("1h")
    (job,) = clock.jobs()
    assert (seen[0].status, seen[0].ended_at, seen[1], seen[3]) == ("stopping", None, 1, [1, 1])
    assert "still stopping" in seen[2]
    assert [skip[0] for skip in shop.skips()] == ["overlap"]
    assert (job.status, (job.ended_at - job.started_at).seconds) == ("cancelled", 30)
    rt.jobs.retry(job.id)
    clock.advance()
    assert names(shop) == "ab"


@pytest.mark.parametrize(
    ("step", "heeds", "ran"), [("a", True, "aab"), ("b", True, "abb"), ("b", False, "ab")]
)
def test_only_a_step_that_heeded_its_cancel_is_run_again(shop, rt, clock, steps, step, heeds, ran):
    steps[step] = lambda job: rt.jobs.cancel(job.id) and heeds and job.cancelled
    shop.hourly(steps=["a", "b"])
    clock.advance("1h")
    assert rt.jobs.retry_many(state="cancelled").count == heeds
    clock.advance()
    assert names(shop) == ran


def test_a_repeated_run_makes_one_job(shop, rt, clock):
    shop.hourly()
    keyed, clicked = rt.flows.run("news", key="order-7"), rt.flows.run("news", items=[1], debounce=2)
    clock.advance(1)
    assert rt.flows.run("news", items=[1], debounce=2) == clicked
    rt.flows.run("news", items=[2], debounce=2)
    clock.advance(1)
    assert rt.flows.run("news", items=[1], debounce=2) != clicked
    assert rt.flows.run("news", key="order-7") == keyed
    clock.advance()
    assert sorted(shop.values()) == [[], [1], [1], [2]]


@pytest.mark.parametrize(
    "given", [{"items": "ab"}, {"items": [object()]}, {"items": ["x" * 5_000_000]}, {"key": ""}]
)
def test_a_bad_manual_run_stores_nothing(shop, rt, clock, given):
    shop.hourly()
    with pytest.raises(InvalidInput, match=f"^{next(iter(given))}: "):
        rt.flows.run("news", **given)
    assert clock.jobs() == []


def test_a_flow_that_hands_over_is_not_charged_nor_skipped_by_a_pause(shop, rt, clock, steps):
    steps["a"] = lambda job: (set_shutting_down(True), rt.pause("flow-news"))
    steps["b"] = lambda job: set_shutting_down(False)
    shop.hourly(steps=["a", "b", "c"], attempts=1)
    clock.advance("61m")
    rt.resume("flow-news")
    clock.advance()
    assert (names(shop), [(job.state, job.attempts) for job in clock.jobs()]) == ("abc", [("succeeded", 1)])
    attempts = rt.jobs.require(clock.jobs()[0].id).details.attempts
    assert [attempt.state for attempt in attempts] == ["interrupted", "succeeded"]


def test_the_run_behind_a_cancelled_one_starts_once_that_has_stopped(shop, rt, clock):
    @rt.step("long")
    def long(job, items):
        if job.slot.hour == 1:
            rt.jobs.cancel(job.id)
            clock.advance("61m")

    shop.hourly(steps=["long"], overlap="buffer")
    clock.advance("1h")
    clock.advance()
    assert shop.states() == ["cancelled", "succeeded"]
