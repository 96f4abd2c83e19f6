"""Agents' zones, and per-agent schedules that follow them."""

from datetime import UTC, datetime
from zoneinfo import ZoneInfo

import pytest

from routines import Conflict, InvalidInput, PermanentError, current_job
from tests.core.shop import PREFIX, at, contents
from tests.harness import wait_until

ID = "system-digest"
TOKYO, BERLIN, NEW_YORK = "Asia/Tokyo", "Europe/Berlin", "America/New_York"


@pytest.fixture
def shop(make_shop):
    """It is 01:00 UTC. Ada's 09:00 is at 00:00 UTC, Bo's at 08:00, Cy's at 09:00 and Di's at 14:00."""
    shop = make_shop()
    shop.clock.jump("1h")
    zones = {"ada": TOKYO, "bo": BERLIN, "cy": None, "di": NEW_YORK}
    shop.rt.agents.save_many({"id": id, "tz": zone} for id, zone in zones.items())
    return shop


def digest(shop, **fields):
    """Declare it, and return the list of its runs as (agent, local day and time)."""
    runs = []
    timing = {} if "rrule" in fields else {"cron": "0 9 * * *"}

    @shop.rt.system("digest", per_agent=True, local=True, **timing | fields)
    def run(job):
        if shop.error:
            raise shop.error
        runs.append((job.agent, f"{job.slot.astimezone(job.tz):%d %H:%M}"))

    shop.clock.advance()
    return runs


def of(agent, runs):
    return [time for id, time in runs if id == agent]


DAY = [("bo", "07 09:00"), ("cy", "07 09:00"), ("di", "07 09:00"), ("ada", "08 09:00")]


def test_a_zone_is_kept_apart_from_the_agents_record(rt, store):
    assert rt.agents.save("ada", tz="asia/tokyo") == "unchanged"
    assert rt.agents.save("ada", active=False) == "updated"
    assert (rt.agents.require("ada").tz, store.hget(PREFIX + "agents", "ada")) == (TOKYO, "0{}")
    assert rt.agents.save("ada", tz=ZoneInfo(BERLIN)) == rt.agents.save("bo", tz="") == "updated"
    assert [agent.tz for agent in rt.agents.list()] == [BERLIN, None, None, NEW_YORK]
    for id in ("ada", "bo", "di"):
        rt.agents.delete(id)
    assert not {"zones", "agent_zones", "zone_agents"} & contents(store).keys()


@pytest.mark.parametrize("zone", ["Tokyo", 9, ["UTC"], False])
def test_a_bad_zone_stores_nothing(rt, zone):
    with pytest.raises(InvalidInput, match="tz: "):
        rt.agents.save_many([{"id": "ed"}, {"id": "flo", "tz": zone}])
    assert rt.agents.get("ed") is None


@pytest.mark.parametrize(
    ("fields", "message"),
    [({"cron": "0 9 * * *"}, "needs per_agent"), ({"every": "1d", "per_agent": True}, "needs cron or rrule")],
)
def test_local_needs_agents_and_a_wall_clock(rt, fields, message):
    with pytest.raises(InvalidInput, match=f"local: {message}"):
        rt.system("digest", local=True, **fields)


@pytest.mark.parametrize(
    "fields",
    [{}, {"rrule": "FREQ=DAILY", "start": "2030-01-01T09:00"}, {"jitter": "5m", "spread": "5m"}, {"pack": 5}],
)
def test_each_agent_runs_at_its_own_nine(shop, fields):
    runs = digest(shop, **fields)
    shop.clock.advance("1d")
    assert runs == DAY
    ticks = [(job.slot, job.zones) for job in shop.clock.jobs(ID) if not job.agent]
    assert ticks == [
        (at("08:00"), [BERLIN]),
        (at("09:00"), ["UTC"]),
        (at("14:00"), [NEW_YORK]),
        (at(day=1), [TOKYO]),
    ]
    assert shop.rt.reconcile().findings == []


def test_an_agent_with_no_zone_has_the_schedules(shop):
    runs = digest(shop, tz=BERLIN)
    shop.clock.advance_to(at("08:00"))
    assert runs == DAY[:2]


def test_supplied_agents_have_their_stored_zones(shop):
    runs = digest(shop, agents=lambda: ["ada", "zed"])
    shop.clock.advance("1d")
    assert runs == [("zed", "07 09:00"), ("ada", "08 09:00")]


def test_a_source_gives_zones(shop, rt):
    rt.source("tenants", of="agents")(lambda: [{"id": "ed", "tz": "Asia/Kolkata"}])
    runs = digest(shop)
    rt.sync("tenants")
    shop.clock.advance_to(at("03:30"))
    assert runs == [("ed", "07 09:00")]
    with pytest.raises(Conflict):
        rt.agents.save("ed", tz=TOKYO)


def test_a_new_zone_is_followed_at_once_and_an_empty_one_dropped(shop, rt):
    runs = digest(shop)
    generation = rt.require(ID).generation
    rt.agents.save("ed", tz="Asia/Kolkata")
    rt.agents.delete("bo")
    assert rt.upcoming(ID, 3) == [at("03:30"), at("09:00"), at("14:00")]
    assert (rt.require(ID).next_run, rt.require(ID).generation) == (at("03:30"), generation)
    assert rt.reconcile().findings == []
    shop.clock.advance_to(at("08:30"))
    assert runs == [("ed", "07 09:00")]


@pytest.mark.parametrize(
    ("first", "second", "days"),
    [
        (BERLIN, NEW_YORK, ["07", "08", "09"]),
        (NEW_YORK, BERLIN, ["08", "09"]),
        ("Pacific/Kiritimati", "Pacific/Honolulu", ["08", "09"]),
        ("Pacific/Honolulu", "Pacific/Kiritimati", ["08", "09", "10"]),
    ],
)
def test_an_agent_that_moves_has_each_local_slot_at_most_once(shop, rt, first, second, days):
    rt.agents.save("ed", tz=first)
    runs = digest(shop)
    shop.clock.advance_to(at("20:00" if "Kiritimati" in first else "10:00"))
    rt.agents.save("ed", tz=second)
    promised = rt.upcoming(ID, 1, agent="ed")
    shop.clock.advance_to(at("20:00", day=2))
    assert of("ed", runs) == [f"{day} 09:00" for day in days]
    assert promised[0] in [job.slot for job in shop.clock.jobs(ID, agent="ed", state="succeeded")]


def test_a_slot_that_was_had_elsewhere_says_so(shop, rt):
    digest(shop)
    shop.clock.advance_to(at("08:00"))
    rt.agents.save("bo", tz=NEW_YORK)
    shop.clock.advance_to(at("15:00"))
    assert [skip.reason for skip in rt.agents.skips("bo")] == [f"it has had this local time in {BERLIN}"]


def test_a_new_agent_that_is_then_given_its_zone_loses_no_slot(shop, rt):
    runs = digest(shop)
    shop.clock.advance_to(at("10:00"))
    rt.agents.save("ed")
    rt.agents.save("ed", tz=NEW_YORK)
    shop.clock.advance_to(at("14:00"))
    assert of("ed", runs) == ["07 09:00"]


def test_a_new_schedule_has_had_no_slot_in_an_agents_old_zone(shop, rt):
    shop.clock.advance_to(at("10:00"))
    runs = digest(shop)
    rt.agents.save("cy", tz=NEW_YORK)
    shop.clock.advance_to(at("14:00"))
    assert of("cy", runs) == ["07 09:00"]


def test_a_slot_that_waits_for_a_worker_keeps_the_agents_of_its_time(shop, rt):
    runs = digest(shop)
    shop.clock.advance_to(at("15:00"), workers=False)
    rt.agents.save("bo", tz=TOKYO)
    rt.agents.save("ada", tz=NEW_YORK)
    shop.clock.advance()
    assert sorted(runs) == DAY[:3]


def test_an_agent_that_keeps_moving_has_a_bounded_record_and_no_repeat(shop, rt, store):
    runs = digest(shop)
    shop.clock.advance_to(at("08:30"))
    for zone in [TOKYO, NEW_YORK] * 30:
        rt.agents.save("bo", tz=zone)
    shop.clock.advance("3d")
    assert of("bo", runs) == ["07 09:00", "09 09:00"]
    assert len(store.hget(PREFIX + "agent_zones", "bo").split("\t")) == 20


@pytest.mark.parametrize(("missed", "days"), [("latest", ["09"]), ("all", ["07", "08", "09"]), ("skip", [])])
def test_each_zone_catches_up_by_itself(shop, missed, days):
    runs = digest(shop, missed=missed)
    shop.clock.jump("3d")
    shop.clock.advance()
    assert [of(id, runs) for id in ("bo", "cy", "di")] == [[f"{day} 09:00" for day in days]] * 3
    assert len(of("ada", runs)) == len(days)
    assert sum(skip.count for skip in shop.rt.skips(ID)) == 4 * (3 - len(days))


def test_backfill_runs_only_the_zones_that_a_slot_left_out(shop, rt):
    runs = digest(shop, cron="0 9,10 * * *")
    shop.clock.jump("9h")  # At 09:00 UTC, Bo's latest slot falls together with one that Cy misses.
    shop.clock.advance()
    assert runs == [("bo", "07 10:00"), ("cy", "07 10:00")]
    assert rt.backfill(ID, at("02:00")).slots == [at("08:00"), at("09:00")]
    shop.clock.advance()
    assert sorted(runs[2:]) == DAY[:2]
    assert rt.backfill(ID, at("02:00")).slots == []


def test_a_slot_overlaps_only_with_its_own_zones(shop):
    runs = digest(shop)
    shop.clock.advance("2d", workers=False)
    shop.clock.advance()
    assert sorted(runs) == sorted(DAY)
    assert sum(skip.count for skip in shop.rt.skips(ID) if skip.reason == "overlap") == 4


@pytest.mark.parametrize("jitter", [0, "10m"])
def test_max_runs_counts_in_each_zone_and_a_pause_uses_none(shop, rt, jitter):
    runs = digest(shop, max_runs=2, jitter=jitter)
    assert len(rt.upcoming(ID, 100)) == 8
    assert rt.why(ID, at=at("08:00", day=2)).verdict == "finished"
    shop.clock.advance_to(at("07:00"))
    rt.pause(ID)
    shop.clock.advance_to(at("08:30"))
    rt.resume(ID)
    shop.clock.advance("5d")
    assert (of("bo", runs), of("cy", runs)) == (["08 09:00", "09 09:00"], ["07 09:00", "08 09:00"])
    rt.agents.save("ed", tz="Asia/Kolkata")
    assert (len(runs), rt.require(ID).status) == (8, "finished")


def test_end_is_one_moment_for_all(shop, rt):
    runs = digest(shop, end=at("12:00"))
    shop.clock.advance_to(at("10:00"))
    rt.agents.save("ed", tz="Atlantic/South_Georgia")
    shop.clock.advance("2d")
    assert (runs, rt.require(ID).status) == ([*DAY[:2], ("ed", "07 09:00")], "finished")


def test_pause_after_counts_failed_slots(shop, rt):
    digest(shop, pause_after=2)
    shop.error = PermanentError("no")
    shop.clock.advance("1d")
    assert [job.agent for job in shop.clock.jobs(ID, state="failed") if job.agent] == ["bo", "cy"]
    assert rt.require(ID).status == "paused"


def test_paused_and_inactive_agents_are_left_out(shop, rt):
    runs = digest(shop)
    rt.agents.pause("bo")
    rt.agents.save("di", active=False)
    shop.clock.advance("1d")
    assert (runs, rt.require(ID).streaks) == ([DAY[1], DAY[3]], {})


def test_a_manual_run_is_for_every_agent_in_its_zone(shop, rt):
    runs = digest(shop)
    rt.run(ID)
    shop.clock.advance()
    assert sorted(runs) == [("ada", "07 10:00"), ("bo", "07 02:00"), ("cy", "07 01:00"), ("di", "06 20:00")]


def test_a_retry_keeps_to_its_zones(shop, rt):
    runs = digest(shop)
    shop.error = PermanentError("no")
    shop.clock.advance_to(at("08:00"))
    shop.error = None
    shop.clock.advance_to(at("09:00"), workers=False)
    failed, waiting = (job for job in shop.clock.jobs(ID) if not job.agent)
    rt.jobs.cancel(waiting.id)
    rt.jobs.retry(failed.id)
    rt.jobs.retry(waiting.id)
    shop.clock.advance()
    assert sorted(runs) == DAY[:2]


def test_every_view_follows_the_zones(shop, rt):
    digest(shop)
    assert rt.require(ID).schedule == "at 09:00 (each agent's zone, or else UTC)"
    assert rt.upcoming(ID, 2, agent="di") == [at("14:00"), at("14:00", day=1)]
    assert [routine.next_run for routine in rt.agents.schedules("ada")] == [at(day=1)]
    assert [hour.start.hour for hour in rt.stats.forecast().hours if hour.slots] == [8, 9, 14, 0]
    shop.clock.advance_to(at("15:00"))
    for time, verdict, zone in [(at("08:30"), "ran", BERLIN), (at(day=1), "upcoming", TOKYO)]:
        answer = rt.why(ID, at=time)
        assert (answer.verdict, answer.details[0]) == (verdict, f"That slot is for the agents in {zone}.")


def test_a_lost_timer_resumes_in_every_zone(shop, rt, store):
    runs = digest(shop)
    shop.clock.advance_to(at("08:30"))
    store.zrem(PREFIX + "timers", ID)
    rt.reconcile(apply=True)
    shop.clock.advance_to(at(day=1))
    assert runs == DAY


def test_every_job_has_a_zone(make_shop):
    shop = make_shop(timezone=NEW_YORK)
    rt, zones = shop.rt, {}

    @shop.app.task(name="shop.zone", shared=False)
    def note():
        zones[current_job().routine] = current_job().tz

    rt.allow(note)
    rt.step("zone")(lambda job, items: note())
    rt.agents.save_many([{"id": "ada", "tz": TOKYO}, "cy"])
    for id, fields in {"agent": {"agent": "ada"}, "routine": {"agent": "cy"}}.items():
        rt.register(id, note, cron="0 * * * *", tz=BERLIN, **fields)
        rt.flows.save(id, steps=["zone"], cron="0 * * * *", tz=BERLIN, **fields)
    rt.register("app", note, at=datetime(2030, 1, 7, 1, tzinfo=UTC))
    shop.clock.advance("1h")
    expected = {
        "agent": TOKYO,
        "flow-agent": TOKYO,
        "routine": BERLIN,
        "flow-routine": BERLIN,
        "app": NEW_YORK,
    }
    assert zones == {id: ZoneInfo(zone) for id, zone in expected.items()}


@pytest.mark.slow
def test_a_running_beat_takes_up_a_new_zone(project):
    hour = datetime.now(ZoneInfo(TOKYO)).hour
    rule = f"FREQ=SECONDLY;BYHOUR={hour},{(hour + 1) % 24}"
    rt = project.write(f"""
        @rt.system("digest", rrule={rule!r}, per_agent=True, local=True)
        def digest(job):
            assert job.tz.key == {TOKYO!r}
    """).rt
    project.start()
    rt.agents.save_many([{"id": "ada", "tz": TOKYO}, {"id": "bo", "tz": BERLIN}, "cy"])

    wait_until(lambda: rt.jobs.list(agent="ada", state="succeeded").total >= 2)
    assert rt.jobs.list(agent="bo").total == rt.jobs.list(agent="cy").total == 0
