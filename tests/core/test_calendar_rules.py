"""A calendar rule wherever a cron expression is taken, on the test clock."""

import json
from datetime import timedelta
from uuid import uuid4
from zoneinfo import ZoneInfo

import pytest

from routines.definitions.flow_files import write_document
from tests.core.shop import START, at, hours

RULE = {"rrule": "FREQ=HOURLY;INTERVAL=2;COUNT=4", "start": at("01:00"), "exclude": [at("03:00")]}


def test_every_kind_of_routine_runs_a_rule_to_its_end(shop, rt, clock):
    rt.flows.save("news", steps=["note"], **RULE)
    rt.register("report", "shop.report", **RULE)
    rt.system("digest", **RULE)(shop.note)
    clock.advance("12h")
    for id in ("flow-news", "report", "system-digest"):
        assert (shop.slots(id), rt.get(id).status) == (hours(1, 5, 7), "finished")
    assert rt.get("report").schedule.startswith("every 2 hours at minute 0, from ")
    assert rt.reconcile().findings == []


def test_a_rule_that_starts_now_runs_at_once_and_saving_it_again_keeps_its_timer(shop, rt, clock):
    rule = {"rrule": "FREQ=MINUTELY;INTERVAL=3;COUNT=4", "start": clock.now}
    rt.register("report", "shop.report", **rule)
    clock.advance("4m")
    assert rt.register("report", "shop.report", **rule) == "unchanged"
    clock.advance("1h")
    assert shop.slots() == [START + timedelta(minutes=3 * n) for n in range(4)]


def test_excluding_a_later_date_repeats_no_slot(shop, rt, clock):
    rt.register("report", "shop.report", rrule="FREQ=HOURLY", start=at("01:00"))
    clock.advance("1h 10s")
    rt.register("report", "shop.report", rrule="FREQ=HOURLY", start=at("01:00"), exclude=[at("02:00")])
    clock.advance("2h")
    assert shop.slots() == hours(1, 3)


def test_missed_slots_are_counted_explained_and_backfilled(shop, rt, clock):
    rt.flows.save("news", steps=["note"], **RULE)
    clock.jump("8h")
    clock.advance()
    assert (shop.slots(), shop.skips()) == (hours(7), [("missed", *hours(1, 5), 2)])
    assert rt.why("flow-news", at=at("05:30").replace(tzinfo=None)).slot == at("05:00")
    assert rt.backfill("flow-news", START).slots == hours(1, 5)


@pytest.mark.parametrize("suffix", ["toml", "json"])
def test_a_rule_survives_a_flows_file(rt, tmp_path, suffix):
    (tmp_path / "written.toml").write_text("""
        [[flows]]
        id = "news"
        steps = ["note"]
        rrule = '''
            DTSTART;TZID=Europe/Berlin:21270318T090000
            RRULE:FREQ=WEEKLY;INTERVAL=2
        '''
        exclude = [2127-03-18, 2127-04-01T09:00:00]
    """)
    rt.flows.apply_file(tmp_path / "written.toml")
    assert rt.get("flow-news").next_run.isoformat() == "2127-04-15T07:00:00+00:00"
    (exported := tmp_path / f"exported.{suffix}").write_text(write_document(rt.flows.export(), suffix))
    assert [change.outcome for change in rt.flows.apply_file(exported)] == ["unchanged"]


def test_a_rule_and_its_timer_survive_a_backup(shop, rt, clock, store):
    rt.register("report", "shop.report", **RULE)
    clock.advance("2h")
    backup = json.loads(json.dumps(rt.export()))
    store.flushall()
    rt.import_(backup)
    clock.advance("8h")
    assert shop.slots() == hours(1, 5, 7)


def test_a_zone_object_and_a_uuid_are_accepted(rt):
    agent = uuid4()
    rt.agents.save(agent)
    rt.register("report", "shop.report", cron="0 9 * * *", tz=ZoneInfo("Asia/Tokyo"), agent=agent)
    assert (rt.get("report").agent, rt.get("report").timing["tz"]) == (str(agent), "Asia/Tokyo")
    assert rt.agents.get(agent).routines == 1
