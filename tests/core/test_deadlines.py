"""A slot that has not succeeded for all by its deadline."""

import pytest

from routines import Conflict, InvalidInput, acting_as
from routines.signals import deadline_missed
from tests.core.shop import PREFIX, at
from tests.core.test_missing import ID, invoice  # noqa: F401


@pytest.fixture
def told(shop):
    details = []

    def note(detail, **_):
        details.append((shop.clock.now, detail))

    deadline_missed.connect(note, sender=shop.app)
    yield details
    deadline_missed.disconnect(note, sender=shop.app)


def check(rt):
    return next(check for check in rt.health().checks if check.name == "deadlines")


def pings(rt):
    return [ping["status"] for ping in rt.store.pings.take("beat", 100) if ping["status"] != "start"]


def test_one_agents_failure_is_told_at_the_deadline_until_it_is_served(rt, clock, invoice, told):  # noqa: F811
    invoice(deadline="30m", sentry_monitor="invoice")
    invoice.failing = {"bob"}
    clock.advance_to(at("01:29:59"))
    assert (check(rt).level, told, pings(rt)) == ("ok", [], ["fail"])
    clock.jump("1s")  # It takes no beat.
    assert (check(rt).level, check(rt).message.endswith("for 1 agent (1 failed): bob.")) == ("failure", True)

    invoice.failing.clear()
    clock.advance("1h")
    assert [(moment, "bob" in detail) for moment, detail in told] == [(at("01:30"), True)]
    assert (check(rt).level, rt.counters()["deadline_missed"], pings(rt)) == ("failure", 1, ["fail", "fail"])
    rt.backfill(ID, at())
    clock.advance()
    assert (check(rt).level, pings(rt)[-1], len(told)) == ("ok", "success", 1)


def test_a_paused_agent_fails_the_monitor_only_by_a_deadline(rt, clock, invoice):  # noqa: F811
    invoice(deadline="30m", sentry_monitor="invoice")
    rt.agents.pause("bob")
    clock.advance("1h")
    assert pings(rt) == ["success"]
    clock.advance("30m")
    assert pings(rt) == ["fail"]


def test_a_waiver_clears_it_and_says_who_and_why(shop, rt, clock, told):
    shop.hourly(deadline="90m")
    rt.pause("flow-news")
    clock.advance_to(at("03:45"))
    assert [moment for moment, _ in told] == [at("02:30"), at("03:30")]
    with pytest.raises(InvalidInput, match="note"):
        rt.waive("flow-news", note=" ")
    with acting_as("ada"):
        assert rt.waive("flow-news", at("02:00"), note="done by hand") == 1
    assert "01:00:00" in check(rt).message
    assert rt.waive("flow-news", note="not needed") == 1
    assert (check(rt).level, [run.slot for run in rt.missing("flow-news")]) == ("ok", [at("03:00")])
    assert any(
        "ada waived" in line and "by hand" in line for line in rt.why("flow-news", at("02:00")).details
    )
    assert (rt.audit()[0].action, rt.backfill("flow-news", at()).waived) == (
        "waive",
        [at("01:00"), at("02:00")],
    )
    with pytest.raises(Conflict, match="owes nothing"):
        rt.waive("flow-news", note="again")


def test_slots_that_succeed_leave_nothing_to_judge(shop, rt, clock, store, told):
    shop.hourly(deadline="1d")
    rt.register("report", "shop.report", every="hourly", deadline="1m")
    clock.advance("5h")
    assert (store.exists(PREFIX + "deadlines", PREFIX + "deadline_slots"), told) == (0, [])


def test_a_job_that_no_worker_takes_and_a_missed_slot_are_late(shop, rt, clock, told):
    shop.hourly(deadline="10m")
    clock.jump("2h")
    clock.advance("10m", workers=False)
    assert [detail.rpartition(" ")[2] for _, detail in told] == ["(missed)", "(waiting)"]


@pytest.mark.parametrize(("deadline", "late_at"), [("10m", "01:10"), ("50m", "01:50"), (None, None)])
def test_a_slot_follows_a_change_of_the_deadline(shop, clock, told, deadline, late_at):
    shop.hourly(deadline="30m")
    clock.advance("65m", workers=False)
    shop.hourly(deadline=deadline)
    clock.advance("50m", workers=False)
    assert [moment for moment, _ in told] == ([at(late_at)] if late_at else [])


def test_a_late_slot_stays_late_when_retention_deletes_its_record(make_shop):
    shop = make_shop(routines_keep_jobs_for="1h")
    shop.hourly(every="daily", deadline="10m", attempts=1)
    shop.error = ValueError("no")
    shop.clock.advance("3h")
    shop.rt.run("system-routines.retention")
    shop.clock.advance()
    assert "(unknown)" in check(shop.rt).message
    shop.rt.waive("flow-news", note="too late now")
    assert check(shop.rt).level == "ok"
