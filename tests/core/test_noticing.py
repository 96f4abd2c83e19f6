"""Agents' streaks, and the signal of a job's end."""

import pytest

from routines import PermanentError
from routines.signals import job_ended
from tests.core.shop import at, contents
from tests.operating.checks import check

NIGHTLY = {"every": "1d", "start": at("01:00")}


@pytest.fixture
def broke():
    return {"bob"}


@pytest.fixture
def bill(broke):
    def bill(job):
        if job.agent in broke:
            raise PermanentError("no card: " + "é" * 300)

    return bill


@pytest.fixture
def ended(shop):
    jobs = []

    def note(job, **_):
        jobs.append(job)

    job_ended.connect(note, sender=shop.app)
    yield jobs
    job_ended.disconnect(note, sender=shop.app)


def kept(store):
    return [key for key in contents(store) if key.startswith(("agent_streaks", "failing_agents"))]


@pytest.mark.parametrize("pack", [1, 10])
def test_health_names_the_one_of_two_agents_that_fails_ten_nights(rt, clock, store, bill, broke, pack):
    rt.agents.save_many(["ada", "bob"])
    rt.system("bill", **NIGHTLY, per_agent=True, pack=pack)(bill)
    clock.advance("2d")
    assert check(rt, "agents").level == "ok"
    clock.advance("8d")
    found = check(rt, "agents")
    assert found.level == "failure"
    assert found.message.startswith("bob failed system-bill 10 times in a row: PermanentError: no card: é")
    (ada,), (bob,) = rt.agents.schedules("ada"), rt.agents.schedules("bob")
    assert (ada.status, ada.streaks, bob.status) == ("active", {}, "degraded")
    assert (bob.streaks["failed"].count, bob.streaks["failed"].first) == (10, at("01:00"))

    rt.agents.pause("bob")
    assert check(rt, "agents").level == "advice"
    rt.agents.resume("bob")
    broke.clear()
    clock.advance("1d")
    assert (check(rt, "agents").level, kept(store)) == ("ok", [])


def test_other_zones_runs_do_not_hide_a_failing_agent(rt, clock, bill):
    zones = {"bob": "Asia/Tokyo", "a": "Asia/Dubai", "b": "Europe/Berlin", "c": "UTC", "d": "America/Lima"}
    for agent, zone in zones.items():
        rt.agents.save(agent, tz=zone)
    rt.system("bill", cron="0 12 * * *", per_agent=True, local=True)(bill)
    clock.advance("4d")
    assert check(rt, "agents").message.startswith("bob failed system-bill 4 times")


def test_a_deleted_agent_leaves_no_streak(rt, clock, store, bill):
    rt.agents.save_many(["ada", "bob"])
    rt.system("bill", **NIGHTLY, per_agent=True)(bill)
    clock.advance("3d")
    assert len(kept(store)) == 2
    rt.agents.delete("bob")
    assert kept(store) == []


def test_an_agent_that_a_function_no_longer_supplies_is_forgotten(rt, clock, bill, broke):
    agents = ["ada", "bob"]
    rt.system("bill", every="100d", start=at("01:00"), agents=lambda: agents)(bill)
    clock.advance("201d")
    assert check(rt, "agents").level == "failure"
    agents.pop()
    clock.advance("400d")
    assert check(rt, "agents").level == "ok"
    broke.add("ada")
    clock.advance("100d")
    assert rt.store.listing.agent_streaks([("system-bill", "bob")]) == [None]


def test_every_job_is_announced_once_with_its_final_record(shop, rt, clock, bill, ended):
    rt.agents.save_many(["ada", "bob", "cy"])
    rt.agents.pause("cy")
    rt.system("bill", **NIGHTLY, per_agent=True, pack=10)(bill)
    rt.register("report", "shop.report", **NIGHTLY)
    shop.hourly()
    shop.error = OSError("down")
    clock.advance("90m")
    clock.advance("1h", workers=False)
    rt.jobs.cancel(clock.jobs("flow-news")[-1].id)
    clock.advance("1m")
    assert sorted(ended, key=lambda job: job.id) == sorted(clock.jobs(), key=lambda job: job.id)
    assert {job.state for job in ended} == {"succeeded", "failed", "partial", "skipped", "cancelled"}


def test_a_job_that_is_cancelled_as_it_runs_is_announced_once_it_has_stopped(shop, rt, clock, ended):
    @rt.system("bill", **NIGHTLY)
    def bill(job):
        rt.jobs.cancel(job.id)
        clock.jump(2)

    clock.advance("2h")
    assert ended == clock.jobs()
    assert [(job.state, job.stopping) for job in ended] == [("cancelled", False)]


def test_a_receiver_that_raises_costs_no_job_and_misses_no_other(shop, rt, clock, caplog):
    heard = []

    def fail(job, **_):
        heard.append(job.agent)
        raise KeyError("in the receiver")

    job_ended.connect(fail, sender=shop.app)
    rt.agents.save_many(["ada", "bob"])
    rt.system("bill", **NIGHTLY, per_agent=True, pack=10)(shop.note)
    clock.advance("1d")
    job_ended.disconnect(fail, sender=shop.app)
    assert (set(heard), shop.states("system-bill")) == ({None, "ada", "bob"}, ["succeeded"] * 3)
    assert "in the receiver" in caplog.text
