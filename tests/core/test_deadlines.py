"""A slot that has not succeeded for all by its deadline."""

import pytest

from routines import Conflict, InvalidInput, PermanentError, acting_as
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


@pytest.mark.parametrize("waived", [None, "2030-01-07T01:00Z"])
def test_serving_the_latest_late_slot_leaves_the_alarm_for_forgotten_ones(make_shop, waived):
    shop = make_shop(routines_keep_jobs_for="12h")
    shop.hourly(every="daily", deadline="10m", attempts=1)
    shop.error = ValueError("no")
    shop.clock.advance("2h")
    if waived:
        shop.rt.waive("flow-news", slot=waived, note="done by hand")
    shop.clock.advance("2d")
    shop.rt.run("system-routines.retention")
    shop.clock.advance()
    shop.error = None
    shop.rt.jobs.retry(shop.rt.jobs.list(routine="flow-news").items[0].id)
    shop.clock.advance("10m")
    assert "2030-01-08 01:00:00 UTC has not succeeded (unknown)" in check(shop.rt).message
    shop.rt.waive("flow-news", note="too late now")
    assert check(shop.rt).level == "ok"


@pytest.mark.parametrize("is_supplied", [False, True])
@pytest.mark.parametrize("cause", ["failed", "missed"])
@pytest.mark.parametrize("leaves_at", ["02:10", "02:40"])
def test_the_alarm_comes_back_with_the_agent(rt, clock, invoice, told, is_supplied, cause, leaves_at):  # noqa: F811
    wanted = ["bob"]

    def switch(is_active):
        wanted[:] = ["bob"] * is_active
        rt.agents.save("bob", active=is_active)
        clock.advance()

    invoice(["bob"], supplied=(lambda: wanted) if is_supplied else None, deadline="90m")
    if cause == "failed":
        invoice.failing = {"bob"}
        clock.advance("90m")
        invoice.failing.clear()
    else:
        clock.jump("2h")
    clock.advance_to(at(leaves_at))
    switch(False)
    clock.advance_to(at("02:45"))
    assert check(rt).level == "ok"
    told.clear()
    switch(True)
    clock.advance("1m")
    assert (check(rt).level, [detail.endswith(f"{cause}): bob") for _, detail in told]) == ("failure", [True])
    rt.backfill(ID, at())
    clock.advance()
    assert (check(rt).level, len(told)) == ("ok", 1)


def test_an_agent_that_stays_away_raises_no_alarm_and_is_not_awaited_for_ever(make_shop):
    shop = make_shop(routines_keep_jobs_for="2h")
    rt, wanted = shop.rt, [["bob"]]
    rt.system("invoice", per_agent=True, agents=lambda: wanted[0], cron="0 1 * * *", deadline="10m")(
        shop.note
    )
    shop.error = PermanentError("no card")
    shop.clock.advance("90m")
    assert check(rt).level == "failure"
    for wanted[:] in ([[]], []):  # With the second, the function raises.
        shop.clock.advance("1m")
        assert (check(rt).level, bool(rt.store.deadlines.excused(ID))) == ("ok", True)
    wanted.append([])
    shop.clock.advance("2h")
    assert not rt.store.deadlines.has_any_to_review()


@pytest.mark.parametrize("remedy", ["retry", "waive"])
def test_a_slot_is_late_until_its_then_function_has_succeeded(rt, clock, invoice, told, remedy):  # noqa: F811
    errors = [PermanentError("no ledger")] * 2

    def close(job):
        if errors:
            raise errors.pop()

    invoice(deadline="10m", then=close)
    clock.advance("75m")
    job = clock.jobs(ID)[0]
    assert (check(rt).level, len(told), rt.missing(ID).total) == ("failure", 1, 0)
    assert f"`then` function (failed): see job {job.id}" in check(rt).message
    again = rt.jobs.retry(job.id)
    clock.advance("1m")
    assert again in check(rt).message
    if remedy == "retry":
        rt.jobs.retry(again)
    else:
        assert rt.waive(ID, note="closed by hand") == 1
    clock.advance()
    assert (check(rt).level, rt.store.deadlines.overdue(ID)) == ("ok", None)
