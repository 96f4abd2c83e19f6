"""The audit of timers against their sources, and its repairs."""

import pytest

from tests.core.shop import PREFIX, at, contents, hours

TIMERS, ENTRIES, FLOWS = (PREFIX + name for name in ("timers", "routines", "flows"))


def shift(store, id, by):
    store.zincrby(TIMERS, by * 1000, id)


def edit(store, key, field, old, new):
    store.hset(key, field, store.hget(key, field).replace(old, new))


MENDED = {
    "no timer": ("missing", lambda store, id: store.zrem(TIMERS, id)),
    "off the grid": ("drifted", lambda store, id: shift(store, id, 7)),
    "far ahead": ("drifted", lambda store, id: shift(store, id, 86_400)),
    "parked": ("drifted", lambda store, id: store.zadd(TIMERS, {id: "inf"})),
}
MENDED_FROM_SOURCE = {
    "no entry": ("missing", lambda store, id: store.hdel(ENTRIES, id)),
    "other interval": ("drifted", lambda store, id: edit(store, ENTRIES, id, ":3600000", ":7200000")),
    "garbled": ("invalid", lambda store, id: store.hset(ENTRIES, id, "?")),
}


@pytest.fixture(autouse=True)
def routines(shop, rt, clock):
    timing = {"every": "1h", "start": at("01:00")}
    shop.hourly()
    rt.register("report", "shop.report", **timing)
    rt.system("digest", **timing)(shop.note)
    clock.advance("90m")


def found(coverage):
    return [(finding.routine, finding.kind, finding.repaired) for finding in coverage.findings]


def test_healthy_routines_of_every_sort_are_covered_and_left_alone(shop, rt, clock, store):
    shop.hourly("disabled", enabled=False)
    shop.hourly("ended", end=at("02:00"))
    shop.hourly("spent", max_runs=1)
    shop.hourly("later", start=at(day=90))
    shop.hourly("staggered", start=None)
    rt.flows.save("manual", steps=["note"])
    rt.flows.save("once", at=at(day=9), steps=["note"])
    rt.flows.save("cron", cron="0 9 L * *", tz="Asia/Tokyo", steps=["note"])
    rt.pause("flow-news")
    clock.advance("1h")
    clock.jump("5h")
    before = contents(store)
    assert rt.reconcile(apply=True).counts == {
        "covered": 11,
        "missing": 0,
        "drifted": 0,
        "orphaned": 0,
        "invalid": 0,
    }
    assert contents(store) == before


@pytest.mark.parametrize(
    ("id", "damage"),
    [("report", damage) for damage in MENDED]
    + [(id, damage) for id in ("flow-news", "system-digest") for damage in MENDED | MENDED_FROM_SOURCE],
)
def test_damage_is_reported_without_a_write_and_mended_without_a_gap(shop, rt, clock, store, id, damage):
    kind, inflict = (MENDED | MENDED_FROM_SOURCE)[damage]
    inflict(store, id)
    before = contents(store)
    assert found(rt.reconcile()) == [(id, kind, False)]
    assert contents(store) == before
    assert found(rt.reconcile(apply=True)) == [(id, kind, True)]
    assert rt.reconcile().findings == []
    clock.advance("2h")
    assert shop.slots(id) == hours(1, 2, 3)


def test_a_flow_with_a_newer_releases_policy_field_keeps_firing_and_is_left_alone(shop, rt, clock, store):
    edit(store, FLOWS, "news", '"steps"', '"novel":2,"steps"')
    edit(store, ENTRIES, "flow-news", "\t{}\t", '\t{"novel":2}\t')
    assert rt.reconcile(apply=True).findings == []
    clock.advance("2h")
    assert (shop.slots("flow-news"), rt.get("flow-news").status) == (hours(1, 2, 3), "active")
    assert all("novel" in text for text in (store.hget(FLOWS, "news"), store.hget(ENTRIES, "flow-news")))


def test_a_timer_that_was_lost_for_hours_accounts_for_its_slots(shop, rt, clock, store):
    store.zrem(TIMERS, "flow-news")
    clock.advance("3h")
    rt.reconcile(apply=True)
    clock.advance()
    assert (shop.slots("flow-news"), shop.skips()) == (hours(1, 4), [("missed", *hours(2, 3), 2)])


@pytest.mark.parametrize("moment", [at("02:00"), at(day=-1)], ids=["future", "past"])
@pytest.mark.parametrize("has_run", [False, True])
@pytest.mark.parametrize("damage", ["no timer", "no entry", "garbled"])
def test_a_mended_one_time_flow_runs_exactly_once(shop, rt, clock, store, moment, has_run, damage):
    rt.flows.save("once", at=moment, steps=["note"])
    if has_run:
        clock.advance("1h")
    (MENDED | MENDED_FROM_SOURCE)[damage][1](store, "flow-once")
    rt.reconcile(apply=True)
    clock.advance("1h")
    assert shop.slots("flow-once") == [moment]


def test_orphans_are_removed(make_shop, store):
    store.zadd(TIMERS, {"ghost": 2e12})
    store.hdel(FLOWS, "news")
    rt = make_shop(start=at("01:30")).rt  # Its code has no digest.
    orphans = ["flow-news", "ghost", "system-digest"]
    assert sorted(found(rt.reconcile(apply=True))) == [(id, "orphaned", True) for id in orphans]
    assert [routine.id for routine in rt.list()] == ["report"]


def test_what_has_no_sound_source_stays_invalid_until_it_is_saved_again(shop, rt, store):
    store.hset(FLOWS, "news", "{")
    store.hset(ENTRIES, "report", "?")
    for _ in range(2):
        assert sorted(found(rt.reconcile(apply=True))) == [
            ("flow-news", "invalid", False),
            ("report", "invalid", False),
        ]
    shop.hourly()
    rt.register("report", "shop.report", every="1h")
    assert (rt.reconcile().findings, rt.list(status="invalid").items) == ([], [])


def test_a_repair_gives_way_to_a_change_made_since_it_looked(shop, rt, store, monkeypatch):
    store.zrem(TIMERS, "flow-news")
    move = rt.store.timers.move

    def save_first(moves):
        shop.hourly(start=at("09:00"))
        return move(moves)

    monkeypatch.setattr(rt.store.timers, "move", save_first)
    assert found(rt.reconcile(apply=True)) == [("flow-news", "missing", False)]
    assert rt.get("flow-news").next_run == at("09:00")
