"""A timer moves only when its recurrence changes."""

from datetime import timedelta

import pytest

from tests.core.shop import PREFIX, START, at, contents, hours


def weekly(shop):
    shop.rt.system("weekly", every="7d")(shop.note)
    shop.app.conf.beat_schedule = {"weekly": {"task": "shop.report", "schedule": timedelta(days=7)}}
    shop.rt.flows.save("weekly", every="weekly", steps=["note"])
    shop.rt.register("weekly", "shop.report", every=604_800)
    return shop


def test_daily_restarts_leave_a_weekly_interval_on_the_same_two_moments(make_shop):
    steady = weekly(make_shop(routines_namespace="steady"))
    steady.clock.advance("14d")
    restarted = []
    for day in range(14):
        shop = weekly(make_shop(start=at(day=day)))
        shop.clock.advance("1d")
        restarted += shop.ran
    assert restarted == steady.ran
    assert steady.slots("beat-weekly") == [at(day=7), at(day=14)]
    for id in ("system-weekly", "flow-weekly", "weekly"):
        first, second = steady.slots(id)
        assert START <= first < at("01:00")
        assert second - first == timedelta(days=7)


def test_first_runs_are_staggered_within_the_interval(rt):
    rt.flows.save_many({"id": n, "every": 600, "steps": ["note"]} for n in range(50))
    firsts = {routine.next_run for routine in rt.list(kind="flow")}
    assert len(firsts) == 50
    assert START <= min(firsts) < at("00:02") < at("00:08") < max(firsts) < at("00:10")


def test_new_arguments_apply_to_the_next_run_on_the_same_timer(shop, rt, clock):
    timing = {"every": "hourly", "start": at("10:00")}
    rt.register("report", "shop.report", args=["old"], **timing)
    clock.advance_to(at("10:45"))
    assert rt.register("report", "shop.report", args=["new"], **timing) == "updated"
    clock.advance_to(at("11:30"))
    assert [(run.at, run.value) for run in shop.ran] == [(at("10:00"), "old"), (at("11:00"), "new")]


@pytest.mark.parametrize(
    "change",
    [{"steps": ["make", "note"]}, {"label": "News"}, {"overlap": "allow"}, {"queue": "slow"}, {"jitter": 9}],
)
def test_other_changes_keep_the_timer(rt, clock, change):
    flow = {"every": "daily", "steps": ["note"]}
    rt.flows.save("news", **flow)
    clock.advance("30h")
    before = rt.get("flow-news")
    assert rt.flows.save("news", **flow | change) == "updated"
    after = rt.get("flow-news")
    assert (after.next_run, after.generation) == (before.next_run, before.generation)


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ({"every": "hourly"}, {"every": 3600}),
        ({"every": "1h30m"}, {"every": timedelta(minutes=90)}),
        ({"every": "qtrdaily"}, {"every": " Every_6_Hours "}),
        ({"cron": "0 9 * * MON"}, {"cron": " 0  9 * * mon"}),
        ({"cron": "0 9 * * *"}, {"cron": "0 9 * * *", "tz": "UTC", "missed": "latest"}),
        ({"at": "2030-02-01T09:00+01:00"}, {"at": "2030-02-01t08:00z"}),
        (
            {"every": 60, "kwargs": {"value": {"a": 1, "b": 2}}},
            {"every": 60, "kwargs": {"value": {"b": 2, "a": 1}}},
        ),
    ],
)
def test_another_spelling_is_unchanged(rt, first, second):
    assert rt.register("report", "shop.report", **first) == "created"
    assert rt.register("report", "shop.report", **second) == "unchanged"


def test_declaring_again_writes_nothing(shop, rt, clock, store):
    def declare():
        weekly_flows = [{"id": n, "every": "weekly", "agent": "ada", "steps": ["note"]} for n in range(3)]
        return [
            rt.agents.save("ada", metadata={"plan": "pro"}),
            *rt.flows.save_many(weekly_flows),
            rt.register("report", "shop.report", cron="H 9 * * *", args=[1]),
            *rt.planner.declare(rt.catalog.code_declarations().values()),
        ]

    rt.system("digest", every="daily")(shop.note)
    declare()
    clock.advance("2d")
    writes = store.info("persistence")["rdb_changes_since_last_save"]
    assert set(declare()) == {"unchanged"}
    assert store.info("persistence")["rdb_changes_since_last_save"] == writes > 0


def test_interval_arguments_and_queue_change_together(shop, rt, clock):
    rt.register("report", "shop.report", every="1h", start=at("01:00"), args=["old"])
    clock.advance("1h")
    clock.advance("1h", workers=False)
    new = {"every": "2h", "start": at("03:00"), "args": ["new"], "queue": "slow"}
    assert rt.register("report", "shop.report", **new) == "rescheduled"
    clock.advance("3h")
    assert list(zip(shop.slots(), shop.values(), strict=True)) == list(
        zip(hours(1, 2, 3, 5), ["old", "old", "new", "new"], strict=True)
    )
    jobs = clock.jobs("report")
    assert [job.queue for job in jobs] == ["celery", "celery", "slow", "slow"]


@pytest.mark.parametrize(
    "old", [{}, {"jitter": "59m"}, {"overlap": "buffer"}], ids=["queued", "jittered", "buffered"]
)
@pytest.mark.parametrize("deleted", [False, True])
def test_a_retimed_flow_still_runs_what_it_owes_and_a_deleted_one_does_not(shop, rt, clock, old, deleted):
    shop.hourly(**old)
    clock.advance("2h" if "overlap" in old else "1h", workers=False)
    if deleted:
        rt.flows.delete("news")
    moment = clock.now + timedelta(milliseconds=1)
    rt.flows.save("news", at=moment, steps=["note"])
    clock.advance(1, workers=False)
    clock.advance("3h")
    owed = hours(1, 2) if "overlap" in old else hours(1)
    if deleted:
        assert (shop.slots(), set(shop.states()[:-1])) == ([moment], {"refused"})
    elif "overlap" in old:  # The buffer is taken.
        assert (shop.slots(), shop.skips()[0][:2]) == (owed, ("overlap", moment))
    else:
        assert sorted(shop.slots()) == [*owed, moment]


@pytest.mark.parametrize("jitter", [0, "4m"])
@pytest.mark.parametrize("beat_was_up", [True, False])
def test_a_slot_that_has_come_runs_though_its_routine_is_retimed(shop, rt, clock, jitter, beat_was_up):
    clock.advance_to(at("12:19"))
    rt.flows.save("news", cron="*/5 * * * *", jitter=jitter, steps=["note"])
    clock.advance("70s", workers=False) if beat_was_up else clock.jump("70s")
    rt.flows.save("news", cron="*/10 * * * *", steps=["note"])
    clock.advance_to(at("12:31"))
    assert shop.slots() == [at("12:20"), at("12:30")]


@pytest.mark.parametrize("state", ["queued", "waiting"])
def test_a_job_stops_when_its_flow_passes_to_another_agent(shop, rt, clock, state):
    rt.agents.save_many(["ada", "cy"])
    shop.hourly(agent="ada", jitter="59m" if state == "waiting" else 0)
    clock.advance("1h", workers=False)
    assert shop.states() == [state]
    shop.hourly(agent="cy")
    clock.advance("1h")
    assert [(job.agent, job.state) for job in clock.jobs()] == [("ada", "refused"), ("cy", "succeeded")]


def test_a_tick_of_a_removed_routine_is_refused_and_recorded(shop, rt, clock):
    shop.hourly()
    rt.register("report", "shop.report", at=at("01:00"))
    clock.advance("1h", workers=False)
    assert [rt.flows.delete("news"), rt.unregister("report")] == [True, True]
    assert [rt.flows.delete("news"), rt.unregister("report")] == [False, False]
    clock.advance("2h")
    assert shop.ran == []
    assert [(j.state, j.reason) for j in clock.jobs()] == [
        ("refused", "the routine is no longer registered")
    ] * 2


def test_a_message_with_no_record_is_refused_and_recorded(shop, rt, clock):
    shop.hourly()
    shop.app.send_task("routines.run_flow", headers={"routines": ["celery", "flow", "flow-news"]})
    clock.advance()
    assert (shop.ran, shop.states()) == ([], ["refused"])


@pytest.mark.parametrize("change", [{}, {"label": "News"}, {"every": "2h"}])
def test_no_declaration_undoes_a_pause(shop, rt, clock, change):
    shop.hourly()
    rt.pause("flow-news", "the feed is down")
    shop.hourly(**change)
    clock.advance("5h")
    routine = rt.get("flow-news")
    assert (shop.ran, routine.status, routine.next_run) == ([], "paused", None)
    assert routine.pause.note == "the feed is down"


def test_late_and_manual_runs_cause_no_drift(shop, rt, clock):
    shop.hourly(every="24h", start=at("03:00"))
    for day in range(30):
        clock.jump(at("03:05", day) - clock.now)
        clock.advance("6h")
        if day == 10:
            rt.flows.run("news")
            clock.advance()
    assert shop.ran[-1][1:3] == (at("03:00", 29), at("03:05", 29))
    assert len(shop.ran) == 31


@pytest.mark.parametrize(
    "damage", ["", "nonsense", "\t" * 9, '1894000000000\t0\t{"every":0}\t{}\tt\t\t\t\t\t']
)
def test_a_corrupted_entry_is_flagged_and_harms_no_other(shop, rt, clock, store, damage):
    for id in ("a", "b", "c"):
        rt.register(id, "shop.report", every="1h", start=at("01:00"))
    shop.hourly()
    store.hset(f"{PREFIX}routines", mapping={"b": damage, "flow-news": damage})
    clock.advance("2h")
    assert shop.slots("a") == shop.slots("c") == shop.slots("flow-news") == hours(1, 2)
    assert [(routine.id, routine.status) for routine in rt.list(status="invalid")] == [("b", "invalid")]

    rt.register("b", "shop.report", every="1h", start=at("01:00"))
    clock.advance("1h")
    assert (shop.slots("b"), rt.get("b").status) == (hours(3), "active")


def test_another_app_on_the_same_redis_is_untouched(make_shop, store):
    other = make_shop(task_default_queue="other")
    other.hourly()
    before = contents(store)
    shop = make_shop()
    shop.hourly(every="2h")
    shop.rt.pause_all()
    shop.clock.advance("3h")
    shop.rt.flows.apply({"flows": []}, prune=True)
    shop.rt.reconcile(apply=True)
    assert before.items() <= contents(store).items()
    other.clock.advance("2h")
    assert other.slots() == hours(1, 2)
