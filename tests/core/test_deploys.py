"""Beats with different code side by side. These are the real beats, ticked by hand on the test's clock."""

import threading
from datetime import timedelta

import pytest

from routines.api.launching import new_job, runnable_entry
from routines.model.names import RETENTION
from routines.model.states import Trigger
from routines_beat.beat import Beat
from tests.core.shop import START
from tests.harness import wait_until
from tests.operating.checks import check


def _is_callback(thread):
    return thread.name == "boot-hooks" or "`enabled`" in thread.name


class Fleet:
    def __init__(self, make_shop):
        self._make_shop = make_shop
        self.shops, self.beats = {}, {}
        self.now = START

    def boot(self, name, hook=None, **systems):
        shop = self._make_shop(start=self.now)
        for id, timing in systems.items():
            shop.rt.system(id, **timing)(shop.note)
        if hook:
            shop.rt.on_boot(lambda: hook(shop.rt))
        self.shops[name], self.beats[name] = shop, Beat(shop.rt)
        self.rt = shop.rt
        self.heartbeat()

    def leave(self, name):
        self.beats.pop(name).leave()
        self.heartbeat()

    def kill(self, name):
        del self.beats[name]
        for _ in range(30):
            self.heartbeat(seconds=1)

    def heartbeat(self, seconds=0):
        self.now += timedelta(seconds=seconds)
        for shop in self.shops.values():
            shop.clock.jump(seconds)
        for beat in [*self.beats.values()] * 2:
            beat._heartbeat()
            wait_until(lambda: not any(map(_is_callback, threading.enumerate())), interval=0.002)

    def timers(self):
        return {routine.id: routine.timer for routine in self.rt.list()}

    def timing(self, id="a"):
        return self.rt.get(f"system-{id}").timing


@pytest.fixture
def fleet(make_shop, monkeypatch):
    monkeypatch.setattr("routines_beat.monitor.HealthMonitor.start", lambda self: None)
    return Fleet(make_shop)


DAILY, WEEKLY = {"every": 86_400}, {"every": 604_800}


@pytest.mark.parametrize("end", [Fleet.leave, Fleet.kill])
def test_new_code_retires_only_what_it_dropped(fleet, end):
    fleet.boot("old", a=DAILY, b=DAILY)
    fleet.rt.register("c", "shop.report", every="daily")
    before = fleet.timers()
    fleet.heartbeat(seconds=2)
    fleet.boot("new", a=DAILY, b2=DAILY)
    assert fleet.timers().keys() == {"system-a", "system-b", "system-b2", "c"}
    end(fleet, "old")
    after = fleet.timers()
    assert after.keys() == {"system-a", "system-b2", "c"}
    assert (after["system-a"], after["c"]) == (before["system-a"], before["c"])


def test_an_old_replica_that_boots_late_resets_nothing(fleet):
    fleet.boot("old", a=DAILY, b=DAILY)
    fleet.boot("new", a=WEEKLY, b2=DAILY)
    fleet.leave("old")
    timers, generation = fleet.timers(), fleet.rt.get("system-a").generation
    fleet.heartbeat(seconds=2)
    fleet.boot("late", a=DAILY, b=DAILY)
    assert fleet.timing() == WEEKLY
    fleet.leave("late")
    assert (fleet.timers(), fleet.rt.get("system-a").generation) == (timers, generation)


def test_an_old_replica_alone_for_a_moment_resets_nothing(fleet):
    fleet.boot("new", a=WEEKLY, b2=DAILY)
    timers = fleet.timers()
    fleet.leave("new")
    fleet.boot("late", a=DAILY, b=DAILY)
    fleet.leave("late")
    fleet.heartbeat(seconds=2)
    fleet.boot("new again", a=WEEKLY, b2=DAILY)
    assert fleet.timers() == timers


def test_a_rollback_with_two_replicas_applies_on_the_first_timer(fleet):
    fleet.boot("old", a=DAILY)
    timers = fleet.timers()
    fleet.boot("new", a=WEEKLY)
    fleet.leave("old")
    fleet.heartbeat(seconds=2)
    fleet.boot("back 1", a=DAILY)
    fleet.boot("back 2", a=DAILY)
    fleet.leave("new")
    assert (fleet.timing(), fleet.timers()) == (DAILY, timers)


def test_a_new_policy_stands_while_old_replicas_come_and_go(fleet):
    fleet.boot("old 1", a=DAILY)
    fleet.boot("old 2", a=DAILY)
    fleet.boot("new", a=DAILY | {"attempts": 9})
    fleet.beats = dict(reversed(fleet.beats.items()))  # The old replica has the last word.
    fleet.leave("old 1")
    assert fleet.timing()["attempts"] == 9
    fleet.leave("new")
    assert fleet.timing() == DAILY


def test_an_old_replicas_switch_does_not_bring_back_its_recurrence(fleet):
    switch = [True]
    fleet.boot("old", a=DAILY | {"enabled": lambda: switch[0]})
    fleet.boot("new", a=WEEKLY | {"enabled": lambda: switch[0]})
    fleet.beats = dict(reversed(fleet.beats.items()))
    generation = fleet.rt.get("system-a").generation
    for switch[0], status in [(False, "disabled"), (True, "active")]:
        fleet.heartbeat(seconds=1)
        routine = fleet.rt.get("system-a")
        assert (routine.status, routine.generation) == (status, generation)


def test_a_beat_mends_timers_by_itself_when_the_clock_comes_back_from_a_year_ahead(fleet):
    fleet.boot("only", a=DAILY)
    shop, beat, timers = fleet.shops["only"], fleet.beats["only"], fleet.timers()

    def work(days):
        shop.rt.store.link.clock = lambda: int((START + timedelta(days=days)).timestamp() * 1000)
        beat._heartbeat()
        beat._dispatcher.turn()
        while beat._maintenance.work(is_idle=True):
            pass

    work(days=365)
    assert fleet.timers() != timers
    work(days=0)
    assert (fleet.timers(), fleet.rt.jobs.list(routine="system-a").total) == (timers, 1)


def test_a_busy_beat_looks_again_at_what_lay_behind_another_beats_timer(fleet, monkeypatch):
    monkeypatch.setattr("time.monotonic", lambda: (fleet.now - START).total_seconds())
    often = {"every": 0.4, "overlap": "allow"}
    fleet.boot("old", b=often)
    fleet.boot("new", a=often, b2=often)

    def run(seconds):
        for _ in range(seconds * 5):
            fleet.heartbeat(seconds=0.2)
            fleet.beats["new"]._dispatcher.turn()

    run(1)
    fleet.leave("old")
    run(3)
    assert min(fleet.timers().values()) > fleet.now


def test_a_pause_outlives_the_routines_absence_from_one_release(fleet):
    fleet.boot("first", a=DAILY)
    fleet.rt.pause("system-a")
    fleet.boot("second")
    fleet.leave("first")
    assert fleet.timers() == {}
    fleet.boot("third", a=WEEKLY)
    assert fleet.rt.get("system-a").status == "paused"


@pytest.mark.parametrize("end", [Fleet.leave, Fleet.kill])
def test_the_new_flow_returns_once_an_old_replica_that_saved_its_own_has_left(fleet, end):
    saved = []

    def saving(every):
        return lambda rt: saved.append(every) or rt.flows.save("news", every=every, steps=["note"])

    fleet.boot("old 1", saving("daily"))
    fleet.boot("old 2", saving("daily"))
    fleet.boot("new", saving("weekly"))
    end(fleet, "old 2")
    fleet.boot("old 2 again", saving("daily"))
    end(fleet, "old 2 again")
    end(fleet, "old 1")
    assert saved == ["daily", "daily", "weekly", "daily", "weekly"]
    assert fleet.rt.get("flow-news").timing["every"] == WEEKLY["every"]


def test_beats_that_declare_a_routine_differently_say_so_and_fail_health_in_time(fleet, caplog):
    fleet.boot("production", billing=DAILY, same=DAILY)
    fleet.boot("staging", billing=WEEKLY, same=DAILY)
    assert caplog.text.count("declares system-billing differently") == 2
    for seconds, level in ((890, "advice"), (10, "failure")):
        fleet.heartbeat(seconds)
        found = check(fleet.rt, "conflicts")
        assert (found.level, "declared system-billing differently" in found.message) == (level, True)
    fleet.leave("staging")
    assert check(fleet.rt, "conflicts").level == "ok"


def test_a_switch_that_fails_from_boot_leaves_what_is_stored_and_fails_health(fleet):
    answer = [-1]
    switched = DAILY | {"enabled": lambda: 1 / answer[0] > 0}
    fleet.boot("first", a=switched)
    fleet.leave("first")
    answer[0] = 0
    fleet.boot("second", a=switched)
    fleet.heartbeat()
    fleet.heartbeat()
    assert fleet.rt.get("system-a").status == "disabled"
    assert "The `enabled` function of system-a failed" in check(fleet.rt, "callbacks").message
    answer[0] = 1
    fleet.heartbeat()
    assert (fleet.rt.get("system-a").status, check(fleet.rt, "callbacks").level) == ("active", "ok")


def test_the_retention_routine_of_an_earlier_release_and_its_job_end_quietly(fleet):
    fleet.boot("old", **{"routines.retention": {"every": 60}})
    old = fleet.shops["old"]
    entry = runnable_entry(old.rt.store, old.rt.catalog, old.rt.planner, RETENTION)
    (job,) = old.rt.store.jobs.create([new_job(RETENTION, entry, Trigger.MANUAL)], overlap="skip")
    fleet.boot("new")
    fleet.leave("old")
    fleet.shops["new"].clock.advance("10m")
    assert fleet.rt.jobs.get(job["id"]).ended_at
    assert fleet.rt.list().total == 0
    assert {check(fleet.rt, name).level for name in ("coverage", "rejections", "failures", "timers")} == {
        "ok"
    }
