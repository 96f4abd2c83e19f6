"""Flows: their steps, what they have seen, and when they fire."""

from datetime import date

import pytest

from routines import PermanentError
from tests.core.shop import at, hours


@pytest.fixture
def feed(rt):
    entries = []

    @rt.step("feed")
    def read(job, items):
        return job.unseen(entries, key=lambda entry: entry.lower())

    return entries


def test_steps_pass_items_on_and_the_job_records_each(shop, rt, clock):
    @rt.step("dates")
    def dates(job, items, *, since: date):
        yield from ({"day": since.replace(day=n + 1), "by": job.agent} for n in items)

    rt.agents.save("ada")
    shop.hourly(
        agent="ada", steps=[{"use": "make", "count": "2"}, {"use": "dates", "since": "2030-05-01"}, "note"]
    )
    clock.advance("1h")
    assert shop.values() == [[{"day": date(2030, 5, n), "by": "ada"} for n in (1, 2)]]
    (job,) = clock.jobs("flow-news")
    assert (job.state, job.agent, job.attempts, job.trigger, job.error) == (
        "succeeded",
        "ada",
        1,
        "schedule",
        None,
    )
    assert job.slot == job.sent_at == job.started_at == job.ended_at == at("01:00")
    assert [(step.name, step.items) for step in job.steps] == [("make", 2), ("dates", 2), ("note", 2)]


def test_no_items_ends_the_flow_and_counts_as_an_empty_run(shop, rt, clock, feed):
    shop.hourly(steps=["feed", "note"])
    clock.advance("4h")
    routine = rt.get("flow-news")
    assert (shop.ran, shop.states(), routine.status) == ([], ["succeeded"] * 4, "active")
    assert routine.streaks["empty"].count == 4
    feed.append("a")
    clock.advance("1h")
    assert rt.get("flow-news").streaks == {}


def test_each_flow_sees_an_item_once(shop, rt, clock, feed):
    shop.hourly(steps=["feed", "note"])
    feed += ["a", "b", "A"]
    clock.advance("2h")
    feed += ["c"]
    shop.hourly(steps=["feed", "note"], every="2h")
    shop.hourly("other", steps=["feed", "note"], start=at("04:00"))
    clock.advance("2h")
    assert shop.values() == [["a", "b"], ["c"], ["a", "b", "c"]]


def test_items_count_as_seen_only_once_the_run_succeeds(shop, clock, feed):
    shop.hourly(steps=["feed", "note"], attempts=2)
    feed.append("a")
    shop.error = OSError("down")
    clock.advance("90m")
    shop.error = None
    clock.advance("2h")
    assert shop.values() == [["a"]] * 3
    assert shop.states() == ["failed", "succeeded", "succeeded"]


def test_a_cancelled_run_marks_nothing_and_starts_no_further_step(shop, rt, clock, feed):
    @rt.step("cancel once")
    def cancel_once(job, items):
        if job.slot == at("01:00"):
            assert not job.cancelled
            rt.jobs.cancel(job.id)
            shop.note(job, job.cancelled)
        return items

    feed.append("a")
    shop.hourly(steps=["feed", "cancel once", "note"])
    clock.advance("2h")
    assert (shop.values(), shop.states()) == ([True, ["a"]], ["cancelled", "succeeded"])


def test_a_cron_flow_keeps_to_its_zone_across_a_clock_change(make_shop):
    shop = make_shop(start="2026-03-07T00:00Z")
    shop.rt.flows.save("news", cron="30 2 * * *", tz="America/New_York", steps=["note"])
    shop.clock.advance("3d")
    assert [f"{slot:%d %H:%M}" for slot in shop.slots()] == ["07 07:30", "08 07:00", "09 06:30"]


@pytest.mark.parametrize("moment", [at("09:00"), at(day=-1)], ids=["future", "past"])
def test_a_one_time_flow_fires_once_whatever_is_saved_later(shop, rt, clock, moment):
    for change in ({}, {}, {"label": "Launch"}, {"enabled": False}, {}):
        rt.flows.save("launch", at=moment, steps=["note"], **change)
        clock.advance("1d")
    assert shop.slots() == [moment]
    assert rt.get("flow-launch").status == "finished"
    assert rt.reconcile().findings == []


@pytest.mark.parametrize(
    ("fields", "status"),
    [
        ({"every": None, "start": None}, "manual"),
        ({"every": "Manual", "start": None}, "manual"),
        ({"enabled": False}, "disabled"),
        ({"agent": "bob"}, "inactive"),
    ],
)
def test_a_flow_that_does_not_fire_can_still_be_run(shop, rt, clock, fields, status):
    rt.agents.save("bob", active=False)
    shop.hourly(**fields)
    clock.advance("5h")
    routine = rt.get("flow-news")
    assert (clock.jobs(), routine.status, routine.next_run) == ([], status, None)
    id = rt.flows.run("news")
    clock.advance()
    assert (rt.jobs.get(id).state, rt.jobs.get(id).trigger) == ("succeeded", "manual")


def switches(shop):
    return {
        "disabled": lambda on: shop.hourly(agent="ada", jitter="59m", enabled=on),
        "inactive": lambda on: shop.rt.agents.save("ada", active=on),
        "paused": lambda on: shop.rt.resume("flow-news") if on else shop.rt.pause("flow-news"),
    }


@pytest.mark.parametrize("reason", ["disabled", "inactive"])
def test_switching_off_stops_a_delayed_run_and_switching_on_keeps_the_grid(shop, rt, clock, reason):
    switch = switches(shop)[reason]
    rt.agents.save("ada")
    shop.hourly(agent="ada", jitter="59m")
    clock.advance("1h")
    switch(False)
    clock.advance("150m")
    switch(True)
    clock.advance_to(at("04:59"))
    assert shop.slots() == hours(4)
    assert (clock.jobs()[0].state, clock.jobs()[0].reason) == (
        "skipped",
        reason.replace("inactive", "its agent was switched off"),
    )


@pytest.mark.parametrize("result", ["text", {"a": 1}, [object()], ["x" * 5_000_000]], ids=type)
def test_items_that_cannot_be_passed_on_fail_at_once(shop, rt, clock, result):
    rt.step("odd")(lambda job, items: result)
    shop.hourly(steps=["odd", "note"])
    clock.advance("90m")
    (job,) = clock.jobs()
    assert (job.state, job.attempts, shop.ran) == ("failed", 1, [])
    assert "items" in job.error


def test_a_failing_flow_harms_no_other_and_its_error_holds_no_secret(shop, rt, clock):
    @rt.step("break")
    def fail(job, items):
        raise PermanentError("cannot reach https://ada:hunter2@example.test/feed?key=hunter2")

    shop.hourly("bad", steps=["make", "break"])
    shop.hourly()
    clock.advance("2h")
    assert (shop.states(), shop.states("flow-bad")) == (["succeeded"] * 2, ["failed"] * 2)
    job = clock.jobs("flow-bad")[0]
    assert [step.state for step in job.steps] == ["succeeded", "failed"]
    assert "example.test" in job.error
    assert "hunter2" not in repr(job)


def test_the_run_flow_task_can_be_called_by_name(shop, rt, clock):
    rt.flows.save("news", steps=["note"])
    rt.register("kick", "routines.run_flow", at=at("01:00"), args=["news"])
    clock.advance("2h")
    assert (shop.slots("flow-news"), shop.states("kick")) == (hours(1), ["succeeded"])


def test_two_uses_of_one_step_do_not_hide_each_others_items(shop, rt, clock):
    @rt.step("source")
    def source(job, items, *, name):
        return items + [name for _ in job.unseen([{"id": 1}])]

    shop.hourly(steps=[{"use": "source", "name": "a"}, {"use": "source", "name": "b"}, "note"])
    clock.advance("2h")
    assert shop.values() == [["a", "b"]]


def test_data_keeps_the_order_of_its_keys_and_another_order_is_no_change(shop, rt, clock):
    @rt.step("columns")
    def columns(job, items, *, widths):
        return list(widths)

    def save(widths):
        flow = rt.flows.save("news", every="hourly", steps=[{"use": "columns", "widths": widths}, "note"])
        return flow, rt.register("own", "shop.other", every="weekly", args=[widths], enabled=False)

    rt.allow("shop.other")
    assert save({"z": 1, "a": 2}) == ("created", "created")
    assert save({"a": 2, "z": 1}) == ("unchanged", "unchanged")
    clock.advance("1h")
    assert shop.values() == [["z", "a"]]
    assert list(rt.get("own").args[0]) == ["z", "a"]
    assert save({"a": 1, "z": 2}) == ("updated", "updated")


def test_a_manual_run_takes_three_round_trips_to_the_store(shop, rt, clock, store):
    def reads():
        return store.info("stats")["total_reads_processed"]

    shop.hourly()
    rt.flows.run("news")  # The first connects, and loads the scripts.
    clock.advance()
    before = reads()

    job = rt.flows.run("news")

    assert reads() - before - 1 == 3  # One is this count's own.
    assert rt.jobs.get(job).state == "queued"
    assert (rt.audit()[0].action, rt.audit()[0].detail) == ("run", job)
