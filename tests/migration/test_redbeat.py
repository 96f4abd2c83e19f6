"""Moving in from keys that RedBeat itself wrote."""

import json
from datetime import UTC, datetime, timedelta, timezone
from zoneinfo import ZoneInfo

import pytest
from celery import Celery
from celery.schedules import crontab, schedule
from dateutil.rrule import FR, MO
from redbeat import RedBeatSchedulerEntry
from redbeat.schedules import rrule

from routines import Conflict, InvalidInput
from tests.harness import wait_until
from tests.harness.snapshot import snapshot

SHOP = """
@app.task(name="shop.report")
def report(*args, **kwargs):
    record(args=args)

rt.allow(report)
app.conf.beat_schedule = {"weekly": {"task": "shop.report", "schedule": 7 * 86400, "args": ["weekly"]}}
"""
ZONE = "Asia/Tokyo"  # It repeats no hour, whose two readings RedBeat cannot tell apart.
NOW = datetime.now(ZoneInfo(ZONE)).replace(microsecond=0)
HOUR = timedelta(hours=1)
PARTS = ("year", "month", "day", "hour", "minute", "second")


def ago(hours):
    return NOW - hours * HOUR


def save(project, name, every=86400, task="shop.report", prefix="redbeat:", **fields):
    app = Celery(broker=project.broker_url, set_as_current=False)
    app.conf.update(redbeat_redis_url=project.broker_url, redbeat_key_prefix=prefix, timezone=ZONE)
    RedBeatSchedulerEntry(name, task, every, app=app, **fields).save()


def outcomes(migration):
    return {move.name: move.outcome for move in migration.moves}


@pytest.fixture
def rt(project):
    return project.write(SHOP, timezone=ZONE, result_expires=None).rt


def test_a_dry_run_writes_nothing_and_apply_does_as_it_said(project, rt, redis_server):
    first_saturday = crontab(0, 22, day_of_month="1-7", day_of_week="sat")
    save(project, "daily", last_run_at=ago(5), args=[NOW], options={"queue": "mail", "priority": None})
    save(project, "saturday", first_saturday)
    save(project, "on the hour", schedule(3600, relative=True))
    save(project, "later", last_run_at=ago(-48))
    save(project, "off", enabled=False)
    save(project, "weekly", 7 * 86400, last_run_at=ago(24))
    before = snapshot(redis_server)

    plan = rt.migrate()
    assert snapshot(redis_server) == before
    done = rt.migrate(apply=True)

    assert done.moves == plan.moves
    assert outcomes(done) == dict.fromkeys(outcomes(done), "created") | {"weekly": "adopted"}
    assert all(rt.get(move.routine).next_run == move.next_run for move in done.moves if move.name != "off")
    assert snapshot(redis_server, "redbeat*") == before
    daily = rt.get("daily")
    assert (daily.next_run, daily.args, daily.options["queue"]) == (ago(-19), [NOW], "mail")
    assert (rt.get("beat-weekly").next_run, rt.get("weekly")) == (ago(-6 * 24), None)
    assert rt.get("later").next_run == ago(-72)
    assert rt.get("on the hour").next_run.minute == 0
    saturday = rt.get("saturday").next_run.astimezone(NOW.tzinfo)
    assert (saturday.hour, saturday.weekday(), saturday.day <= 7) == (22, 5, True)
    assert rt.get("off").status == "paused"
    assert rt.reconcile().findings == []

    rt.resume("off")
    assert set(outcomes(rt.migrate(apply=True)).values()) == {"unchanged"}
    assert rt.get("off").status == "active"


def test_a_rule_keeps_the_slots_that_redbeat_gave_it(project, rt):
    summer = datetime(2020, 7, 1, 9, tzinfo=ZoneInfo("Europe/Berlin"))
    rules = {
        "fortnightly": rrule("WEEKLY", ago(1000), interval=2, byweekday=[MO, FR], wkst=6, until=ago(-900)),
        "month end": rrule("MONTHLY", summer, byweekday=[0, 1, 2, 3, 4], bysetpos=-1),
        "india": rrule("DAILY", summer.replace(tzinfo=timezone(5.5 * HOUR)), byhour=[0, 9]),
    }
    for name, rule in rules.items():
        save(project, name, rule)

    assert set(outcomes(rt.migrate(apply=True)).values()) == {"created"}

    for name, rule in rules.items():
        theirs = rule.rrule.replace(dtstart=rule.dtstart.astimezone(timezone(rule.dtstart.utcoffset())))
        assert rt.upcoming(name, 12) == list(theirs.xafter(datetime.now(UTC), 12))
    assert [rt.get(name).timing["tz"] for name in ("fortnightly", "month end")] == [ZONE, "Etc/GMT-2"]
    assert set(outcomes(rt.migrate(apply=True)).values()) == {"unchanged"}


@pytest.mark.parametrize("runs", [0, 1])
def test_a_counted_rule_that_starts_now_has_all_the_slots_that_have_not_run(project, rt, redis_server, runs):
    rule = rrule("MINUTELY", interval=3, count=4)
    save(project, "four", rule)
    if runs:
        last_run = {"__type__": "datetime", **dict(zip(PARTS, datetime.now(UTC).timetuple(), strict=False))}
        meta = json.dumps({"last_run_at": last_run, "total_run_count": 1})
        redis_server.client.hset("redbeat:four", "meta", meta)
    rt.migrate(apply=True)
    assert rt.upcoming("four", 9) == list(rule.rrule)[runs:]


@pytest.mark.parametrize("name", ["weekly", "interval", "crontab", "rule"])
def test_a_last_run_of_datetime_min_is_due_at_once(project, rt, redis_server, name):
    save(project, name, {"crontab": crontab(0, 9, "mon"), "rule": rrule("DAILY", ago(50))}.get(name, 86400))
    last_run = {"__type__": "datetime", **dict(zip(PARTS, (1, 1, 1, 0, 0, 0), strict=True))}
    redis_server.client.hset(f"redbeat:{name}", "meta", json.dumps({"last_run_at": last_run}))
    (move,) = rt.migrate(apply=True).moves
    first, second = rt.upcoming(move.routine, 2)
    assert first <= datetime.now(UTC) < second


def test_what_cannot_be_carried_is_listed_and_harms_nothing_else(project, rt, redis_server):
    save(project, "fine")
    save(project, "denied", task="os.system")
    save(project, "rule", rrule("YEARLY", byeaster=0))
    save(project, "flow-1")
    save(project, "delayed", options={"countdown": 5})
    save(project, "broken")
    redis_server.client.hset("redbeat:broken", "definition", "{")
    save(project, "fine ", last_run_at=ago(1))
    save(project, "taken")
    rt.register("taken", "shop.report", every="hourly")

    result = project.cli("flows", "migrate-routines", "--apply", "--json")

    moves = {move["name"]: move for move in json.loads(result.stdout)["moves"]}
    reasons = {"denied": "rt.allow", "rule": "BYEASTER", "flow-1": "must not start", "delayed": "countdown"}
    for name, reason in (reasons | {"broken": "cannot be read", "fine ": "given twice"}).items():
        assert (moves[name]["outcome"], reason in moves[name]["reason"]) == ("left", True)
    assert (result.returncode, moves["fine"]["outcome"], moves["taken"]["outcome"]) == (
        1,
        "created",
        "skipped",
    )
    assert sorted(routine.id for routine in rt.list().items) == ["fine", "taken"]
    assert rt.register("taken", "shop.report", every="hourly") == "unchanged"

    rt.register("rule", "shop.report", cron="@daily")
    assert outcomes(rt.migrate())["rule"] == "skipped"


def test_keys_are_found_under_any_prefix_unless_there_are_several(project, rt):
    save(project, "ours", prefix="shop-beat:")
    assert outcomes(rt.migrate()) == {"ours": "created"}

    save(project, "theirs", prefix="blog:")
    assert "name this app's" in rt.migrate().left[0].reason
    assert outcomes(rt.migrate(redbeat_prefix="blog:")) == {"theirs": "created"}
    with pytest.raises(InvalidInput, match="none of its keys"):
        rt.migrate(redbeat_prefix="typo:")


@pytest.mark.parametrize("query", ["db=0", "db=0&health_check_interval=5&socket_timeout=30"])
def test_the_url_is_read_as_redbeat_reads_it(project, query):
    save(project, "ours", prefix="")
    url = project.broker_url.removesuffix("/0")
    settings = {"redbeat_redis_url": f"{url}?{query}", "redbeat_key_prefix": ""}
    rt = project.write(SHOP, broker_url="memory://", routines_url=project.broker_url, **settings).rt

    assert outcomes(rt.migrate()) == {"ours": "created"}
    for bad in (f"{url}?hunter2=1", "redis://:hunter2@127.0.0.1:hunter2", "hunter2"):
        with pytest.raises(InvalidInput, match="redbeat_url: must be") as refusal:
            rt.migrate(redbeat_url=bad)
        assert "hunter2" not in str(refusal.value)


def test_moving_in_again_repeats_no_run_that_redbeat_made_meanwhile(project, rt, redis_server):
    for name in ("ran there", "did not"):
        save(project, name, last_run_at=ago(30))
    rt.migrate(apply=True)
    for name in ("ran there", "did not"):
        rt.run(name)  # Each now has a history here.
        redis_server.client.delete(f"redbeat:{name}")
    save(project, "ran there", last_run_at=ago(5))
    save(project, "did not", last_run_at=ago(7))

    assert outcomes(rt.migrate(apply=True)) == {"ran there": "rescheduled", "did not": "unchanged"}
    assert (rt.get("ran there").next_run, rt.get("did not").next_run) == (ago(-19), ago(6))
    assert set(outcomes(rt.migrate(apply=True)).values()) == {"unchanged"}


def test_moving_from_a_running_redbeat_and_back(project, rt, redis_server):
    save(project, "due", last_run_at=ago(1), every=2 * 3600, args=["due"])
    old = project.beat("-S", "redbeat.RedBeatScheduler")
    old.wait_for_log("Acquired lock")
    with pytest.raises(Conflict, match="still holds its lock"):
        rt.migrate(apply=True)
    assert (rt.migrate().running, rt.list().total) == (["RedBeat (keys redbeat:*)"], 0)
    old.kill()
    save(project, "overdue", last_run_at=ago(25), args=["overdue"])

    done = rt.migrate(apply=True, force=True)
    assert outcomes(done) == {"due": "created", "overdue": "created", "weekly": "adopted"}
    redis_server.client.delete("redbeat::lock")
    new = project.beat()
    wait_until(lambda: not rt.store.moving.unmarked(["timers"]))
    assert "not been carried over" not in new.logs()
    wait_until(lambda: rt.jobs.list(routine="overdue", state="queued").items)
    new.terminate()
    assert (rt.get("overdue").next_run, redis_server.client.llen("celery")) == (ago(-23), 1)
    assert outcomes(rt.migrate(apply=True))["overdue"] == "unchanged"

    project.beat("-S", "redbeat.RedBeatScheduler").wait_for_log("Sending due task overdue")


def test_a_migrated_crontab_keeps_the_apps_starting_deadline(project):
    rt = project.write(SHOP, timezone=ZONE, beat_cron_starting_deadline=1800).rt
    save(project, "morning", crontab(ago(6).minute, ago(6).hour), last_run_at=ago(29))
    save(project, "overdue", last_run_at=ago(30))
    rt.migrate(apply=True)
    project.beat()

    wait_until(lambda: rt.jobs.list(routine="overdue").items and rt.get("morning").next_run > NOW)
    assert not rt.jobs.list(routine="morning").items
