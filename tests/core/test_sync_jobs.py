"""What a job that follows another system needs: memory, snoozing, skipping and progress."""

import pytest

from routines import Progress, Skip, Snooze
from tests.core.shop import at, contents
from tests.core.test_async import children, per_agent


@pytest.mark.parametrize("pack", [1, 10])
def test_memory_is_kept_for_each_agent_once_a_run_succeeds(shop, rt, clock, store, pack):
    @per_agent(rt, 2, attempts=1, pack=pack)
    def sync(job):
        job.memory["cursor"] = job.memory.get("cursor", 0) + 1
        shop.note(job, (job.agent[-1], job.memory["cursor"]))
        assert job.agent == "agent-000" or job.slot != at("02:00")

    clock.advance("3h")
    assert sorted(shop.values()) == [("0", 1), ("0", 2), ("0", 3), ("1", 1), ("1", 2), ("1", 2)]
    rt.agents.delete("agent-000")
    assert list(contents(store)["memory:system-sync"]) == ["agent-001"]


def test_a_flows_memory_outlasts_a_retry_of_a_later_step_and_goes_with_the_flow(shop, rt, clock, store):
    @rt.step("read")
    def read(job, items):
        job.memory["cursor"] = job.memory.get("cursor", 0) + 1
        return [job.memory["cursor"]]

    shop.hourly(steps=["read", "note"])
    shop.error = OSError("down")
    clock.advance("1h")
    shop.error = None
    clock.advance("1h")
    assert shop.values() == [[1], [1], [2]]
    rt.flows.delete("news")
    assert "memory:flow-news" not in contents(store)


def test_memory_that_is_too_large_fails_the_job_and_keeps_the_old(shop, rt, clock):
    @per_agent(rt, 1, attempts=1)
    def sync(job):
        shop.note(job, dict(job.memory))
        job.memory["page"] = "x" * (20_000 if job.slot == at("02:00") else 1)

    clock.advance("3h")
    assert shop.values() == [{}, {"page": "x"}, {"page": "x"}]
    assert "memory: 20,011 bytes" in children(clock)[1].error


def test_a_snooze_costs_no_attempt_and_resumes_at_its_step(shop, rt, clock):
    @rt.step("wait")
    def wait(job, items):
        shop.note(job, job.attempt)
        if clock.now < at("01:30"):
            raise Snooze("10m")

    shop.hourly(steps=["make", "wait"], attempts=1)
    clock.advance("105m")
    assert [(run.at, run.value) for run in shop.ran] == [(at(f"01:{n}0"), 1) for n in range(4)]
    (job,) = clock.jobs()
    assert (job.state, job.attempts, [step.name for step in job.steps]) == ("succeeded", 1, ["make", "wait"])


def test_a_skip_ends_the_job_with_its_reason(rt, clock):
    @per_agent(rt, 2)
    async def sync(job):
        if job.agent == "agent-000":
            raise Skip("a public holiday")

    clock.advance("1h")
    assert [(job.state, job.reason) for job in children(clock)] == [
        ("skipped", "a public holiday"),
        ("succeeded", None),
    ]
    assert clock.jobs()[0].state == "succeeded"


def test_a_handler_drops_or_puts_off_its_item(shop, rt, clock):
    @rt.backlog("warm", attempts=1)
    def warm(job, item):
        shop.note(job, item)
        if item == "drop" or clock.now < at("00:10"):
            raise Skip() if item == "drop" else Snooze("10m")

    rt.backlogs.push("warm", ["drop", "later"])
    clock.advance("1h")
    assert [(run.value, run.at) for run in shop.ran] == [
        ("drop", at()),
        ("later", at()),
        ("later", at("00:10")),
    ]
    assert rt.backlogs.get("warm").dead == 0


def test_progress_is_on_record_during_the_run_and_after(shop, rt, clock):
    @rt.system("import", at=at("01:00"))
    def run(job):
        job.progress(3, 10)
        shop.note(job, rt.jobs.get(job.id).progress)
        job.progress(11)

    clock.advance("1h")
    assert (shop.values(), clock.jobs()[0].progress) == ([Progress(3, 10)], Progress(11, None))


def test_memory_may_be_replaced_by_another_dict(shop, rt, clock):
    values = iter([{"cursor": 1}, [2], {}])

    @per_agent(rt, 1, attempts=1)
    def sync(job):
        shop.note(job, dict(job.memory))
        job.memory = next(values)

    clock.advance("3h")
    assert shop.values() == [{}, {"cursor": 1}, {"cursor": 1}]
    assert "memory: must be a dict, not list" in children(clock)[1].error


def test_why_tells_of_a_snooze(shop, rt, clock):
    shop.hourly()
    shop.error = Snooze("10m")
    clock.advance("65m")
    answer = rt.why("flow-news")
    assert answer.summary == "It has snoozed until 2030-01-07 01:10:00 UTC, which costs no attempt."
    assert "attempt 1 on" in answer.details[0]


def test_why_names_the_error_of_a_job_that_waits_for_its_next_attempt(shop, rt, clock):
    shop.hourly(retry_delay="10m")
    shop.error = OSError("down")
    clock.advance("61m")
    assert rt.why("flow-news").summary.endswith("after this error: OSError: down")


def test_a_handler_is_told_that_it_has_no_memory(rt, clock):
    rt.backlog("warm", attempts=1)(lambda job, item: job.memory.update(cursor=item))
    rt.backlogs.push("warm", [1])
    clock.advance()
    assert "has no job.memory" in rt.backlogs.dead("warm").items[0].error
