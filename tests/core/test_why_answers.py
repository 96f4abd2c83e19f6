"""`why` names the pause, person, slot and advice that applied, and a second pause keeps the first."""

import json
import re

import pytest

from routines import InvalidInput, acting_as
from tests.core.shop import PREFIX, at, hours

ID = "flow-news"


def as_person(name, action, *args):
    with acting_as(name):
        return action(*args)


def people(pause):
    return [(each.by, each.note) for each in (pause, *pause.also)]


def test_everything_is_paused_and_then_the_routine_too(shop, rt, clock):
    shop.hourly()
    as_person("Zoë", rt.pause_all, "moving house")
    clock.advance("90m")
    as_person("Bob", rt.pause, ID, "bad feed")
    found = rt.why(ID, at("01:00"))
    assert found.summary == (
        "It was skipped. Everything has been paused since 2030-01-07 00:00:00 UTC by Zoë: “moving house”."
    )
    assert "by Bob: “bad feed”" in found.details[0]
    assert "`routines resume --all` and `routines resume flow-news`" in found.advice
    assert [pause.scope for pause in rt.get(ID).pauses] == ["routine", "all"]


@pytest.mark.parametrize("is_lifted_between", [False, True])
def test_zoes_pause_and_then_bobs(shop, rt, clock, is_lifted_between):
    shop.hourly()
    as_person("Zoë", rt.pause, ID, "audit")
    clock.advance("90m")
    if is_lifted_between:
        rt.resume(ID)
    as_person("Bob", rt.pause, ID, "bad feed")
    clock.advance("1h")
    named = [re.findall(r"by (\w+): “(.*?)”", rt.why(ID, slot).summary) for slot in hours(1, 2)]
    zoe, bob = ("Zoë", "audit"), ("Bob", "bad feed")
    assert named == [[zoe], [bob] if is_lifted_between else [zoe, bob]]


def test_no_beat_runs_during_two_pauses(shop, rt, clock, store):
    shop.hourly()
    for name in ("Zoë", "Bob"):
        clock.jump("90m")
        as_person(name, rt.pause, ID)
        clock.jump("2h")
        rt.resume(ID)
    assert rt.why(ID, at("02:00")).verdict == "paused"
    clock.advance()
    store.delete(PREFIX + "pauses")  # As retention does a day later.
    assert shop.skips() == [
        ("missed", *hours(1, 1), 1),
        ("paused", *hours(2, 3), 2),
        ("missed", *hours(4, 4), 1),
        ("paused", *hours(5, 6), 2),
    ]
    assert "from 2030-01-07 01:30:00 UTC to 2030-01-07 03:30:00 UTC by Zoë" in rt.why(ID, at("03:00")).summary


def test_the_interval_has_since_changed(shop, rt, clock):
    shop.hourly()
    rt.pause(ID)
    clock.advance("270m")
    shop.hourly(every="25m", start=at("04:40"))
    clock.advance("1h")
    found = rt.why(ID, at("02:59"))
    assert (found.slot, found.verdict) == (at("02:00"), "paused")
    assert "`routines run flow-news`" in found.advice
    assert rt.why(ID, at("05:10")).slot == at("05:05")


def test_a_one_time_slot_passed_in_a_pause(shop, rt, clock):
    rt.flows.save("news", at=at("01:00"), steps=["note"])
    rt.pause(ID)
    clock.advance("2h")
    assert "`routines resume flow-news`" in rt.why(ID).advice
    rt.resume(ID)
    clock.advance()
    assert shop.slots() == hours(1)


@pytest.mark.parametrize("limit", [{"end": at("03:00")}, {"max_runs": 3}])
@pytest.mark.parametrize("elapsed", ["0s", "4h", "9h"])
def test_a_time_after_the_last_slot(shop, rt, clock, limit, elapsed):
    shop.hourly(**limit)
    clock.advance(elapsed)
    found = rt.why(ID, at("06:00"))
    assert (found.slot, found.verdict) == (None, "finished")
    assert rt.why(ID, at("03:00")).verdict == ("upcoming" if elapsed == "0s" else "ran")


def test_a_job_that_was_waiting_when_the_pause_began(shop, rt, clock):
    shop.hourly(jitter="50m")
    clock.advance("1h")
    as_person("Zoë", rt.pause, ID, "audit")
    clock.advance("55m")
    found = rt.why(ID, at("01:00"))
    assert (found.verdict, found.job.state) == ("paused", "blocked")
    assert "by Zoë: “audit”" in found.summary


def test_records_that_the_first_release_wrote(shop, rt, clock, store):
    shop.hourly()
    rt.pause(ID, "audit")
    for _ in range(3):
        clock.advance("1h")
    key = f"{PREFIX}skips:{ID}"
    record = json.loads(store.lindex(key, 0))
    store.lset(key, 0, json.dumps({n: record[n] for n in ("reason", "first", "last", "slots", "detail")}))
    found = rt.why(ID, at("02:30"))
    assert (found.slot, found.summary) == (at("02:00"), "It was skipped during a pause (note: audit).")


def test_a_second_pause_keeps_the_first(shop, rt, clock, store):
    shop.hourly()
    rt.agents.save("ada")
    for pause, read in [
        (lambda note: rt.pause(ID, note), lambda: rt.get(ID).pause),
        (lambda note: rt.agents.pause("ada", note), lambda: rt.agents.get("ada").pause),
        (rt.pause_all, rt.global_pause),
    ]:
        pauses = [("Zoë", "audit"), ("Bob", "bad feed"), ("Cy", None), ("Bob", "bad feed"), ("Zoë", None)]
        assert [as_person(name, pause, note) for name, note in pauses] == [True, True, True, False, False]
        assert people(read()) == pauses[:3]
    assert (rt.resume_all(), rt.global_pause()) == (True, None)


def test_pauses_are_bounded(shop, rt, store):
    shop.hourly()
    for number in range(40):
        rt.pause(ID)
        rt.resume(ID)
        rt.pause_all(f"note {number}")
    assert [note for _, note in people(rt.global_pause())] == [f"note {n}" for n in (0, *range(31, 40))]
    assert len(json.loads(store.hget(PREFIX + "pauses", f"r:{ID}"))["earlier"]) == 30


def test_both_pauses_are_exported_and_join_one_made_since(shop, rt, clock):
    as_person("Zoë", rt.pause_all, "audit")
    clock.advance("1m")
    as_person("Bob", rt.pause_all, "bad feed")
    backup, before = rt.export(), rt.global_pause()
    clock.advance("1m")
    rt.resume_all()
    as_person("Cy", rt.pause_all)
    outcomes = [[c.outcome for c in rt.import_(backup) if c.kind == "pause"] for _ in range(2)]
    assert outcomes == [["updated"], ["unchanged"]]
    assert people(rt.global_pause()) == [*people(before), ("Cy", None)]
    assert (rt.global_pause().since, rt.global_pause().also[0]) == (before.since, before.also[0])

    for also, message in [("Bob", "also: must be a list"), ([{"by": "Bob"}], "since")]:
        backup["pauses"][0]["also"] = also
        with pytest.raises(InvalidInput, match=message):
            rt.import_(backup)
