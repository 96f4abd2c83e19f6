"""Missed slots, overlap, and the bounds of a schedule."""

from datetime import timedelta

import pytest

from tests.core.shop import at, hours


@pytest.mark.parametrize(
    ("policy", "ran", "missed"),
    [
        ({}, ["10:00"], ("09:00", "09:45", 2)),
        ({"missed_window": "10m"}, [], ("09:00", "10:00", 3)),
        ({"missed": "skip"}, [], ("09:00", "10:00", 3)),
        ({"missed": "all"}, ["09:00", "09:45", "10:00"], None),
        ({"missed": "all", "missed_limit": 2}, ["09:45", "10:00"], ("09:00", "09:00", 1)),
        ({"missed": "all", "missed_window": "1h"}, ["09:45", "10:00"], ("09:00", "09:00", 1)),
    ],
)
def test_a_beat_that_returns_follows_the_missed_policy(make_shop, policy, ran, missed):
    shop = make_shop(start=at("08:30"))
    shop.rt.flows.save("news", cron="0,45 * * * *", steps=["note"], **policy)
    shop.clock.advance_to(at("08:50"))
    shop.clock.jump("90m")
    shop.clock.advance_to(at("10:50"))
    assert shop.slots() == [at(time) for time in ("08:45", *ran, "10:45")]
    assert shop.skips() == ([("missed", at(missed[0]), at(missed[1]), missed[2])] if missed else [])


@pytest.mark.parametrize("recurrence", [{"every": 60}, {"cron": "* * * * *", "tz": "Europe/Paris"}])
def test_a_years_absence_is_one_run_and_one_record(shop, rt, clock, recurrence):
    rt.flows.save("news", start=at("00:01"), steps=["note"], **recurrence)
    clock.jump("365d")
    clock.advance()
    assert shop.slots() == [at(day=365)]
    assert shop.skips() == [("missed", at("00:01"), at("23:59", 364), 365 * 1440 - 1)]


def test_a_clock_that_jumps_a_year_and_back_brings_no_flood_and_no_duplicate(make_shop):
    shop = make_shop()
    shop.hourly()
    shop.clock.advance("150m")
    shop.clock.jump("365d")
    shop.clock.advance()
    assert shop.slots() == [*hours(1, 2), at("02:00", 365)]

    back = make_shop(start=at("01:30"))
    assert ("flow-news", "drifted") in [(f.routine, f.kind) for f in back.rt.reconcile(apply=True).findings]
    back.clock.advance_to(at("04:00"))
    assert back.slots() == hours(3, 4)


@pytest.mark.parametrize(
    ("overlap", "states", "skipped"),
    [
        ("skip", ["succeeded", "succeeded"], (2, 3)),
        ("allow", ["succeeded"] * 4, ()),
        ("buffer", ["succeeded"] * 3, (3,)),
        ("replace", ["cancelled", "succeeded", "succeeded", "succeeded"], ()),
    ],
)
def test_slots_during_a_long_run_follow_the_overlap_policy(shop, rt, clock, overlap, states, skipped):
    @rt.step("slow once")
    def slow_once(job, items):
        shop.note(job)
        clock.advance("150m" if job.slot == at("01:00") else 0)

    shop.hourly(steps=["slow once"], overlap=overlap)
    clock.advance("4h")
    assert shop.states() == states
    assert shop.slots() == hours(*(n for n in (1, 2, 3, 4) if n not in skipped))
    assert [(skip.reason, skip.count, skip.detail) for skip in rt.skips("flow-news")] == (
        [("overlap", len(skipped), clock.jobs()[0].id)] if skipped else []
    )
    if overlap == "buffer":
        assert shop.ran[1].at == at("03:30")


@pytest.mark.parametrize("overlap", ["skip", "buffer"])
def test_a_delayed_run_never_starts_beside_the_last(shop, rt, clock, overlap):
    running = []

    @rt.step("slow")
    def slow(job, items):
        running.append(job.id)
        shop.note(job, len(running))
        clock.advance("150m" if job.slot == at("01:00") else 0)
        running.pop()

    shop.hourly(steps=["slow"], overlap=overlap, jitter="20m")
    clock.advance("270m")
    assert set(shop.values()) == {1}
    assert shop.slots() == (hours(1, 4) if overlap == "skip" else hours(1, 2, 4))


def test_jitter_longer_than_the_interval_loses_no_slot(shop, clock):
    shop.hourly(every="1m", jitter="1h", end=at("01:04"))
    clock.advance("3h")
    assert shop.ran[0].at > at("01:01")
    assert shop.slots() == [at(f"01:0{n}") for n in range(5)]


@pytest.mark.parametrize("jitter", [0, "10s"])
def test_with_workers_off_one_job_waits_and_the_other_slots_are_counted(shop, rt, clock, jitter):
    shop.hourly(jitter=jitter)
    clock.advance("60h", workers=False)
    assert (shop.states(), clock.messages) == (["queued"], 1)
    assert shop.skips() == [("overlap", *hours(2, 60), 59)]


def test_beat_schedule_entries_overlap_as_in_celery(shop, clock):
    shop.app.conf.beat_schedule = {"report": {"task": "shop.report", "schedule": 3600}}
    clock.advance("3h", workers=False)
    assert clock.messages == 3


@pytest.mark.parametrize("recurrence", [{"every": "1h"}, {"cron": "0 * * * *"}])
def test_start_and_end_bound_the_slots(shop, rt, clock, recurrence):
    flow = {"steps": ["note"], "start": at("02:00"), **recurrence}
    rt.flows.save("news", end=at("04:00"), **flow)
    assert rt.upcoming("flow-news") == hours(2, 3, 4)
    clock.advance("390m")
    assert rt.get("flow-news").status == "finished"
    assert rt.flows.save("news", end=at("08:00"), **flow) == "updated"
    clock.advance("1d")
    assert shop.slots() == hours(2, 3, 4, 7, 8)


def test_a_start_in_the_past_gives_the_phase_and_no_backlog(shop, clock):
    shop.hourly(start=at("00:20", day=-9), missed="all")
    clock.advance("1h")
    assert shop.slots() == [at("00:20")]


def test_max_runs_counts_scheduled_jobs_and_can_be_raised(shop, rt, clock):
    shop.hourly(max_runs=2)
    rt.flows.run("news")
    rt.pause("flow-news")
    clock.advance("90m")
    rt.resume("flow-news")
    assert rt.upcoming("flow-news") == hours(2, 3)
    clock.advance("4h")
    assert rt.get("flow-news").status == "finished"
    shop.hourly(max_runs=3)
    clock.advance("1d")
    assert shop.slots() == hours(0, 2, 3, 6)


@pytest.mark.parametrize("jitter", ["30m", "5h"])
def test_a_job_that_is_skipped_after_its_jitter_is_no_run(shop, rt, clock, jitter):
    rt.agents.save("ada")
    shop.hourly(max_runs=2, jitter=jitter, overlap="allow", agent="ada")
    clock.advance("2h")
    rt.agents.save("ada", active=False)
    clock.advance("6h")
    rt.agents.save("ada", active=True)
    clock.advance("1d")
    assert "skipped" in {job.state for job in rt.jobs.list(routine="flow-news").items}
    assert (len(shop.ran), rt.get("flow-news").status) == (2, "finished")


def test_jitter_is_stable_and_leaves_the_grid(shop, clock):
    for n in range(10):
        shop.hourly(n, jitter="10m")
    clock.advance("190m")
    delays = {(run.routine, run.at - run.slot) for run in shop.ran}
    assert (len(shop.ran), set(shop.slots())) == (30, set(hours(1, 2, 3)))
    assert len(delays) == len({delay for _, delay in delays}) == 10
    assert all(timedelta(0) <= delay < timedelta(minutes=10) for _, delay in delays)


def test_a_slot_in_the_past_is_late_only_from_when_it_was_saved(rt, clock):
    rt.agents.save("ada")
    rt.flows.save("old", at="2020-01-01T00:00Z", steps=["note"])
    rt.system("old", at="2020-01-01T00:00Z", per_agent=True)(lambda job: None)
    clock.advance("20s", workers=False)
    clock.advance()

    counters = rt.counters()
    assert (counters["late:30000"], counters["late_total"]) == (3, pytest.approx(60_000, abs=20))
    assert "20 seconds late" in rt.why("flow-old").summary
