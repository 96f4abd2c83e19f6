"""Permission at firing, and streaks of rejections and failures."""

import pytest

from routines import NotAllowed, signals
from tests.core.shop import at, hours


@pytest.fixture
def heard():
    events = []

    def listen(signal, routine, **_):
        events.append((signal.name, routine))

    watched = (signals.escalated, signals.failing, signals.auto_paused)
    for signal in watched:
        signal.connect(listen)
    yield events
    for signal in watched:
        signal.disconnect(listen)


def no_source():
    raise OSError("the database is down")


@pytest.mark.parametrize(
    ("source", "reason"),
    [(list, "no active agent"), (no_source, "the agent source failed: OSError: the database is down")],
)
def test_three_rejections_escalate_once_and_one_job_clears_them(
    shop, rt, clock, heard, caplog, source, reason
):
    sources = [source]
    rt.system("digest", every="1h", start=at("01:00"), agents=lambda: sources[-1]())(shop.note)
    clock.advance("2h")
    assert (heard, rt.get("system-digest").status) == ([], "active")
    clock.advance("3h")
    routine = rt.get("system-digest")
    streak = routine.streaks["rejected"]
    assert (streak.count, streak.first, streak.last, streak.reason) == (5, *hours(1, 5), reason)
    assert (routine.status, routine.next_run) == ("degraded", at("06:00"))
    assert heard == [("escalated", "system-digest")]
    assert [getattr(r, "routines_event", None) for r in caplog.records].count("rejected_streak") == 1

    sources.append(lambda: ["ada"])
    clock.advance("1h")
    assert (rt.get("system-digest").status, rt.get("system-digest").streaks) == ("active", {})
    sources.pop()
    clock.advance("3h")
    assert len(heard) == 2


def test_the_slot_after_ten_failures_fires(shop, rt, clock, heard):
    shop.hourly(attempts=1)
    shop.error = OSError("down")
    clock.advance("10h")
    (routine,) = rt.list(status="degraded")
    assert (routine.streaks["failed"].count, heard) == (10, [("failing", "flow-news")])
    shop.error = None
    clock.advance("1h")
    assert (shop.states()[-1], rt.get("flow-news").streaks) == ("succeeded", {})


def test_pause_after_counts_jobs_and_gives_a_fresh_allowance_on_resume(shop, rt, clock, heard):
    shop.hourly(pause_after=2)
    shop.error = OSError("down")
    clock.advance("270m")
    assert rt.get("flow-news").pause.note == "paused after 2 failures in a row"
    assert heard == [("auto_paused", "flow-news")]
    rt.resume("flow-news")
    clock.advance("1d")
    assert [job.slot for job in clock.jobs()] == hours(1, 2, 5, 6)


def test_only_allowed_tasks_can_be_registered(shop, rt):
    with pytest.raises(NotAllowed, match=r"rt\.allow\('billing\.refund'\)"):
        rt.register("x", "billing.refund", every=60)
    shop.app.conf.beat_schedule = {"mail": {"task": "mail.send", "schedule": 60}}
    shop.clock.advance()
    for task in ("mail.send", "celery.backend_cleanup"):
        assert rt.register(task, task, every=60) == "created"
    for task in ("routines.run_flow", "routines.dispatch_system_task"):
        assert rt.register(task, task, every=60, args=["news"]) == "created"


@pytest.mark.parametrize("missed", ["latest", "skip"])
def test_a_task_that_is_no_longer_allowed_is_denied_when_it_fires(shop, rt, clock, heard, missed):
    rt.register("report", "shop.report", every="1h", start=at("01:00"), missed=missed)
    shop.hourly()
    rt.catalog.registry.allowed.clear()
    clock.advance("210m")
    assert (shop.slots("report"), shop.slots("flow-news")) == ([], hours(1, 2, 3))
    assert shop.skips("report") == [("denied", *hours(1, 3), 3)]
    assert heard == [("escalated", "report")]
    for start in (rt.run, lambda id: rt.backfill(id, at())):
        with pytest.raises(NotAllowed):
            start("report")

    rt.allow("shop.report")
    clock.advance("1h")
    assert (shop.slots("report"), rt.get("report").status) == (hours(4), "active")


def test_a_delayed_job_is_checked_again_before_it_is_sent(shop, rt, clock):
    rt.register("report", "shop.report", at=at("01:00"), jitter="10m")
    clock.advance("1h")
    rt.catalog.registry.allowed.clear()
    clock.advance("1h")
    assert [(job.state, job.reason) for job in clock.jobs()] == [("rejected", "denied: shop.report")]


def test_a_task_that_no_worker_has_is_rejected_after_a_few_messages(shop, rt, clock, caplog):
    rt.allow("shop.gone")
    rt.register("report", "shop.gone", at=at("01:00"))
    clock.advance("2h")
    (job,) = clock.jobs()
    assert (job.state, job.reason, job.ended_at) == ("rejected", "unknown task: shop.gone", at("01:05"))
    assert caplog.messages.count("No task is named 'shop.gone'") == 8


def test_a_secret_in_an_error_reaches_neither_the_store_nor_the_streaks_log_record(shop, rt, clock, caplog):
    @rt.step("leak")
    def leak(job, items):
        raise ValueError("refused: password=hunter2hunter2")

    shop.hourly(steps=["leak"], attempts=1)
    clock.advance("3h")

    (logged,) = [
        r.getMessage() for r in caplog.records if getattr(r, "routines_event", "") == "failed_streak"
    ]
    assert "password=***" in logged
    assert clock.jobs("flow-news")[0].error == "ValueError: refused: password=***"
