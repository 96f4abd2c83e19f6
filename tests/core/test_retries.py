"""Attempts, back-off, and retrying or cancelling a job by hand."""

import time
from itertools import pairwise

import pytest

from routines import Conflict, NotFound, PermanentError, RetryAfter
from tests.core.shop import at, hours


def waits(shop):
    return [(later.at - earlier.at).total_seconds() for earlier, later in pairwise(shop.ran)]


@pytest.mark.parametrize("kind", ["flow", "system"])
def test_three_attempts_back_off_and_then_fail(shop, rt, clock, kind):
    if kind == "flow":
        shop.hourly()
    else:
        rt.system("news", at=at("01:00"))(shop.note)
    shop.error = OSError("down")
    clock.advance("90m")
    first, second = waits(shop)
    assert 5 <= first <= 6.25
    assert 10 <= second <= 12.5
    (job,) = clock.jobs()
    assert (job.state, job.attempts, job.error) == ("failed", 3, "OSError: down")


@pytest.mark.parametrize(("error", "expected"), [(PermanentError("no"), []), (RetryAfter(90), [90, 90])])
def test_a_step_can_rule_out_a_retry_or_name_its_delay(shop, clock, error, expected):
    shop.hourly()
    shop.error = error
    clock.advance("90m")
    assert (waits(shop), shop.states()) == (expected, ["failed"])


def test_a_retry_resumes_at_the_failed_step_of_the_flow_as_it_began(shop, rt, clock):
    @rt.step("first")
    def first(job, items):
        shop.ran.append(f"first step of attempt {job.attempt}")
        return ["a"]

    shop.hourly(steps=["first", "note"])
    shop.error = OSError("down")
    clock.advance("1h")
    (job,) = clock.jobs()
    assert (job.state, job.due_at > clock.now) == ("waiting", True)
    shop.error = None
    shop.hourly(steps=["make", "make", "note"], every="2h")
    clock.advance("1m")
    assert [getattr(run, "value", run) for run in shop.ran] == ["first step of attempt 1", ["a"], ["a"]]
    job = rt.jobs.get(job.id)
    assert (job.state, job.attempts, job.error, job.reason) == ("succeeded", 2, None, None)
    assert [(step.name, step.state) for step in job.steps] == [("first", "succeeded"), ("note", "succeeded")]


def test_the_time_limit_applies_between_steps(shop, rt, clock):
    rt.step("slow")(lambda job, items: time.sleep(0.11) or [1])
    shop.hourly(steps=["slow", "note"], timeout=0.1, attempts=1)
    clock.advance("1h")
    assert (shop.ran, shop.states()) == ([], ["failed"])
    assert "more than 0.1 s" in clock.jobs()[0].error


def test_a_plain_task_is_not_retried(shop, rt, clock):
    rt.register("report", "shop.report", at=at("01:00"))
    shop.error = OSError("down")
    clock.advance("2h")
    assert [(job.state, job.attempts, job.error) for job in clock.jobs()] == [("failed", 1, "OSError: down")]


def test_retry_makes_a_new_job_for_the_same_slot(shop, rt, clock):
    shop.hourly(attempts=1)
    shop.error = OSError("down")
    clock.advance("90m")
    shop.error = None
    again = rt.jobs.retry(clock.jobs()[0].id)
    with pytest.raises(Conflict, match="has not ended"):
        rt.jobs.retry(again)
    clock.advance()
    assert [(job.state, job.trigger) for job in clock.jobs()] == [
        ("failed", "schedule"),
        ("succeeded", "retry"),
    ]
    assert shop.slots() == hours(1, 1)
    for refused in (rt.jobs.retry, rt.jobs.cancel):
        with pytest.raises(Conflict, match="succeeded"):
            refused(again)
        with pytest.raises(NotFound, match="no job has the id"):
            refused("nothing")


@pytest.mark.parametrize("state", ["queued", "waiting"])
def test_a_cancelled_job_does_not_run_and_blocks_no_later_slot(shop, rt, clock, state):
    shop.hourly()
    shop.error = OSError("down")
    clock.advance("1h", workers=state == "waiting")
    (job,) = clock.jobs(state=state)
    assert rt.jobs.cancel(job.id) == [job.id]
    shop.error, shop.ran = None, []
    clock.advance("1h")
    assert (shop.slots(), shop.states()) == (hours(2), ["cancelled", "succeeded"])


def test_a_step_that_no_worker_has_waits_five_minutes_from_its_first_try(make_shop):
    newer, shop = make_shop(), make_shop()
    newer.rt.step("new")(lambda job, items: items)
    newer.hourly(steps=["new"], jitter="59m")
    shop.clock.advance("1h")
    (job,) = shop.clock.jobs()
    assert job.due_at > at("01:05")
    shop.clock.advance_to(job.due_at)
    shop.clock.advance("290s")
    assert shop.states() == ["waiting"]
    shop.clock.advance("20s")
    assert (shop.states(), shop.rt.jobs.get(job.id).reason) == (["rejected"], "unknown step: new")


def test_a_late_attempt_that_meets_older_code_waits_for_newer(make_shop):
    shop = make_shop()
    shop.hourly(retry_delay="10m")
    shop.error = ValueError("not yet")
    shop.clock.advance("61m")
    step, shop.error = shop.rt.catalog.registry.steps.pop("note"), None

    shop.clock.advance_to(shop.clock.jobs()[0].due_at)
    shop.clock.advance("4m")
    shop.rt.catalog.registry.steps["note"] = step
    shop.clock.advance("1m")

    assert [(job.state, job.attempts) for job in shop.clock.jobs()] == [("succeeded", 2)]


def test_a_tick_that_waits_for_newer_code_still_runs_once_rescheduled(make_shop):
    shop = make_shop()
    shop.hourly()
    step = shop.rt.catalog.registry.steps.pop("note")
    shop.clock.advance("61m")

    shop.rt.catalog.registry.steps["note"] = step
    shop.hourly(every="daily", start=at("12:00"))
    shop.clock.advance("1m")

    assert (shop.states(), shop.slots()) == (["succeeded"], hours(1))
