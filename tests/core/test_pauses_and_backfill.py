"""What an operator does to a schedule: pause, resume, run now and backfill."""

import pytest

from routines import InvalidInput, acting_as
from tests.core.shop import at, contents, hours


@pytest.mark.parametrize("is_beat_away", [False, True])
def test_a_slot_within_a_pause_is_not_made_up(shop, rt, clock, is_beat_away):
    rt.flows.save("news", cron="0 17 * * *", steps=["note"])
    clock.advance_to(at("16:00"))
    with acting_as("ada"):
        assert [rt.pause("flow-news", "audit"), rt.pause("flow-news")] == [True, False]
    assert (rt.get("flow-news").pause.since, rt.get("flow-news").pause.by) == (at("16:00"), "ada")
    (clock.jump if is_beat_away else clock.advance)("2h")
    assert [rt.resume("flow-news"), rt.resume("flow-news")] == [True, False]
    assert rt.get("flow-news").next_run == at("17:00", day=1)
    clock.advance("1d")
    assert shop.slots() == [at("17:00", day=1)]
    assert [(s.reason, s.first, s.detail) for s in rt.skips("flow-news")] == [
        ("paused", at("17:00"), "audit")
    ]
    assert [change.action for change in rt.audit()[:2]] == ["resume", "pause"]


def test_pauses_of_a_routine_an_agent_and_everything_are_separate(shop, rt, clock):
    rt.agents.save("ada")
    shop.hourly("own")
    shop.hourly("adas", agent="ada")
    shop.hourly("free")
    rt.pause("flow-own")
    rt.agents.pause("ada")
    rt.pause_all("moving house")
    clock.advance("90m")
    assert rt.global_pause().note == "moving house"
    rt.resume_all()
    clock.advance("1h")
    assert [routine.id for routine in rt.list(status="paused")] == ["flow-adas", "flow-own"]
    rt.agents.resume("ada")
    clock.advance("1h")
    assert [shop.slots(f"flow-{id}") for id in ("own", "adas", "free")] == [[], hours(3), hours(2, 3)]


def test_a_pause_holds_the_runs_that_wait_their_turn(shop, rt, clock):
    @rt.step("pause")
    def pause(job, items):
        shop.note(job)
        rt.pause("flow-news")

    shop.hourly(steps=["pause"], missed="all")
    clock.jump("200m")
    clock.advance()
    assert (shop.slots(), shop.states()) == (hours(1), ["succeeded", "blocked", "blocked"])
    rt.resume("flow-news")
    clock.advance()
    assert shop.slots() == hours(1, 2)


def test_run_now_leaves_the_timer_and_works_while_paused(shop, rt, clock):
    shop.hourly()
    rt.pause("flow-news")
    clock.advance("30m")
    rt.run("flow-news")
    rt.run("flow-news")
    clock.advance()
    assert (shop.slots(), rt.get("flow-news").timer) == ([at("00:30")] * 2, at("01:00"))


@pytest.fixture
def with_a_gap(shop, clock):
    """The slots of 01:00 and 05:00 ran."""
    shop.hourly()
    clock.advance("1h")
    clock.jump("270m")
    clock.advance()
    shop.ran.clear()


@pytest.mark.usefixtures("with_a_gap")
def test_backfill_runs_the_slots_that_did_not_in_order_and_once(shop, rt, clock, store):
    before = contents(store)
    plan = rt.backfill("flow-news", at(), at(day=1), dry_run=True)
    assert (plan.slots, plan.already_ran, plan.jobs) == (hours(2, 3, 4), hours(1, 5), [])
    assert contents(store) == before

    assert len(rt.backfill("flow-news", at()).jobs) == 3
    assert (clock.messages, rt.backfill("flow-news", at()).slots) == (1, [])
    clock.advance()
    assert (shop.slots(), rt.get("flow-news").next_run) == (hours(2, 3, 4), at("06:00"))


def test_a_slot_that_was_backfilled_before_the_beat_returned_runs_once(shop, rt, clock):
    shop.hourly(missed="all")
    clock.jump("200m")
    rt.backfill("flow-news", at("02:00"))
    clock.advance()
    assert sorted(shop.slots()) == hours(1, 2, 3)


def test_backfill_leaves_out_what_retention_has_forgotten_unless_forced(make_shop):
    shop = make_shop(routines_keep_jobs=1)
    shop.hourly()
    shop.clock.advance("3h")
    shop.clock.jump(1)
    shop.rt.run("system-routines.retention")
    shop.clock.advance()
    plan = shop.rt.backfill("flow-news", at())
    assert (plan.slots, plan.forgotten) == ([], hours(1, 2))
    assert shop.rt.backfill("flow-news", at(), force=True).slots == hours(1, 2)


@pytest.mark.parametrize(
    ("id", "start", "end", "message"),
    [
        ("flow-news", at(day=1), None, "start: lies in the future"),
        ("flow-news", at(day=-1), at(day=-2), "end: lies before start"),
        ("flow-news", at(day=-30), None, "start: the range holds more than 10,000"),
        ("flow-news", "2030-01-01", None, "start: .* has no time zone"),
        ("flow-manual", at(day=-1), None, "id: .* has no slots"),
    ],
)
def test_a_bad_backfill_makes_no_job(shop, rt, clock, id, start, end, message):
    shop.hourly(every=60, start=None)
    rt.flows.save("manual", steps=["note"])
    with pytest.raises(InvalidInput, match=message):
        rt.backfill(id, start, end)
    assert clock.jobs() == []
