"""django-celery-beat's models and admin, followed on the test clock and by real beats."""

import json
import os
import signal
from datetime import UTC, datetime, timedelta
from pathlib import Path

import django
import pytest

os.environ["DJANGO_SETTINGS_MODULE"] = "tests.sources.django_site"
django.setup()

from celery import Celery, schedules  # noqa: E402
from django.contrib.auth.models import User  # noqa: E402
from django.core.management import call_command  # noqa: E402
from django.db import DatabaseError, connection, transaction  # noqa: E402
from django.test import Client  # noqa: E402
from django.utils import timezone  # noqa: E402
from django_celery_beat import models  # noqa: E402
from django_celery_beat.models import PeriodicTask  # noqa: E402

from routines import Conflict, InvalidInput, Routines  # noqa: E402
from routines.importers import django_edits  # noqa: E402
from routines_beat.django_follower import DjangoFollower  # noqa: E402
from tests.core.shop import at  # noqa: E402
from tests.harness import Beat, wait_until  # noqa: E402
from tests.sources.django_site import ran, rt  # noqa: E402
from tests.test_docs import examples  # noqa: E402

TASKS = "/admin/django_celery_beat/periodictask/"
NOTE = "site.tasks.note"
FORM = {"task": NOTE, "enabled": "on", "args": "[]", "kwargs": "{}"}


@pytest.fixture(scope="session")
def admin():
    call_command("migrate", verbosity=0)
    client = Client()
    client.force_login(User.objects.create_superuser("staff"))
    return client


@pytest.fixture(autouse=True)
def empty_tables(admin):
    ran.clear()
    for name in ("PeriodicTask", "IntervalSchedule", "CrontabSchedule", "SolarSchedule", "ClockedSchedule"):
        getattr(models, name).objects.all().delete()


class Site:
    """A beat's follower on the test clock, which Django's own time follows."""

    def __init__(self, clock):
        self.clock = clock
        self.restart()

    def restart(self):
        self.follower = DjangoFollower(rt.store, rt.catalog, "beat")
        self.follower.step()

    def advance(self, by="1s"):
        self.follower.step()
        self.clock.advance(by)
        self.follower.step()


@pytest.fixture
def site(routines_clock, monkeypatch):
    clock, calls = routines_clock(rt), iter(range(10**6))
    monkeypatch.setattr(timezone, "now", lambda: clock.now + timedelta(microseconds=next(calls) % 1000))
    return Site(clock)


def every(count, period="hours"):
    return models.IntervalSchedule.objects.get_or_create(every=count, period=period)[0]


def clocked(time):
    return {"clocked": models.ClockedSchedule.objects.create(clocked_time=time), "one_off": True}


def add(name, task=NOTE, **fields):
    if not fields.keys() & {"crontab", "clocked", "solar"}:
        fields.setdefault("interval", every(1))
    return PeriodicTask.objects.create(name=name, task=task, **fields)


def row(name):
    return PeriodicTask.objects.get(name=name)


def ids():
    return sorted(routine.id for routine in rt.list(kind="task"))


def slots(id):
    return [job.slot for job in rt.jobs.list(routine=id)][::-1]


def check():
    return next(check for check in rt.health().checks if check.name == "sources")


def submit(admin, path, **form):
    response = admin.post(path, form)
    assert response.get("Location") == TASKS, response.context_data["errors"]


def act(admin, action, *names):
    submit(admin, TASKS, action=action, _selected_action=[row(name).pk for name in names], post="yes")


def test_a_task_lives_its_whole_life_in_the_admin(site, admin):
    form = FORM | {"name": "report", "interval": every(1).pk, "args": "[1]"}
    submit(admin, f"{TASKS}add/", **form | {"kwargs": '{"to": "ada"}'}, queue="mail", headers='{"a": 1}')
    site.advance("2h")
    assert (ran, slots("report")) == ([("report", 1, ("to", "ada"))] * 2, [at("01:00"), at("02:00")])
    assert (row("report").last_run_at, row("report").total_run_count) == (at("02:00"), 2)
    assert (rt.get("report").options["queue"], rt.get("report").options["headers"]["a"]) == ("mail", 1)
    assert "Jan. 7, 2030, 3 a.m." in admin.get(TASKS).content.decode()

    submit(admin, f"{TASKS}{row('report').pk}/change/", **form | {"interval": every(3).pk})
    site.advance()
    assert rt.get("report").next_run == at("05:00")
    for action, status in [
        ("disable_tasks", "disabled"),
        ("enable_tasks", "active"),
        ("toggle_tasks", "disabled"),
    ]:
        act(admin, action, "report")
        site.advance()
        assert rt.get("report").status == status
    act(admin, "run_tasks", "report")
    site.advance("9h")
    assert ran[2:] == [("report", 1)]

    with pytest.raises(Conflict, match="change it in Django's admin"):
        rt.unregister("report")
    submit(admin, f"{TASKS}{row('report').pk}/change/", **form | {"name": "renamed"})
    site.advance()
    assert ids() == ["renamed"]
    act(admin, "delete_selected", "renamed")
    site.advance()
    assert (ids(), check().level) == ([], "ok")


def test_crontabs_starts_and_expiries(site):
    crontab = models.CrontabSchedule.objects.create(minute="0", hour="22", timezone="Asia/Tokyo")
    add("tokyo", crontab=crontab)
    add("started", crontab=crontab, start_time=at(day=1))
    add("window", start_time=at("05:30"), expires=at("07:45"))
    add("overdue", last_run_at=at() - timedelta(minutes=150), expires=at("00:45"))
    site.advance("2d")
    assert (slots("tokyo"), slots("started")) == ([at("13:00"), at("13:00", 1)], [at("13:00", 1)])
    assert slots("window") == [at("05:30"), at("06:30"), at("07:30")]
    assert slots("overdue") == [at() - timedelta(minutes=30), at("00:30")]
    assert (row("window").enabled, row("window").total_run_count, check().level) == (False, 3, "ok")


def test_a_one_off_task_runs_once_each_time_that_it_is_switched_on(site, admin):
    add("clocked", **clocked(at("00:30")))
    add("interval", one_off=True)
    add("crontab", one_off=True, crontab=models.CrontabSchedule.objects.create(minute="15"))
    add("spent", one_off=True, total_run_count=1)
    site.advance("3h")
    assert [name for (name,) in ran] == ["crontab", "clocked", "interval"]
    assert set(PeriodicTask.objects.values_list("enabled", "total_run_count")) == {(False, 0)}
    assert (ids(), row("clocked").last_run_at) == ([], at("00:30"))

    act(admin, "enable_tasks", "clocked")
    site.advance("3h")
    assert (ran[3:], row("clocked").enabled) == ([("clocked",)], False)


def test_a_one_off_task_counts_from_its_last_run_as_under_its_own_scheduler(site):
    nightly, earlier = models.CrontabSchedule.objects.create(minute="0", hour="3"), at(day=-2)
    add("interval", interval=every(1, "days"), one_off=True, last_run_at=earlier)
    add("crontab", crontab=nightly, one_off=True, last_run_at=earlier)
    add("recent", interval=every(1, "days"), one_off=True, last_run_at=at("06:00", day=-1))
    add("later", interval=every(1, "days"), one_off=True, last_run_at=earlier, start_time=at("09:00"))
    site.advance()
    assert sorted(name for (name,) in ran) == ["crontab", "interval"]

    site.advance("3d")
    assert (slots("recent"), slots("later"), len(ran)) == ([at("06:00")], [at("09:00")], 4)


def test_a_one_off_task_that_is_given_a_new_time_as_it_runs_runs_again(site):
    task = add("again", **clocked(at("00:30")))
    site.advance()
    site.clock.advance("1h")
    task.clocked = clocked(at("02:00"))["clocked"]
    task.save()
    site.advance("3h")
    assert (slots("again"), row("again").enabled) == ([at("00:30"), at("02:00")], False)


def test_solar_tasks_run_when_celery_says(site):
    def solar(latitude):
        return models.SolarSchedule.objects.get_or_create(event="sunrise", latitude=latitude, longitude=13)[0]

    add("berlin", solar=solar(52))
    add("once", solar=solar(52), one_off=True)
    add("polar", solar=solar(78))
    for _ in range(6):
        site.advance("12h")
    sunrise = schedules.solar("sunrise", 52, 13, nowfun=at, app=rt.app)
    expected = [at() + sunrise.remaining_estimate(at(day=day)) for day in range(3)]
    assert [abs(a - b) < timedelta(seconds=2) for a, b in zip(slots("berlin"), expected, strict=True)] == [
        True
    ] * 3
    assert (len(slots("once")), row("berlin").total_run_count) == (1, 3)
    assert (slots("polar"), rt.get("polar").next_run.month) == ([], 2)


def test_one_edit_fetches_few_rows_and_a_bulk_update_applies_within_a_minute(site, monkeypatch):
    interval, crontab = every(1), models.CrontabSchedule.objects.create(minute="0", hour="9")
    PeriodicTask.objects.bulk_create(PeriodicTask(name=n, task=NOTE, interval=interval) for n in range(1000))
    add("cron", crontab=crontab)
    site.advance()
    fetched, read = [], django_edits.row_pages
    monkeypatch.setattr(
        django_edits, "row_pages", lambda *a, **k: (fetched.extend(page) or page for page in read(*a, **k))
    )

    task = row("5")
    task.args = "[5]"
    task.save()
    row("500").delete()
    add("new")
    crontab.hour = "10"
    crontab.save()
    site.advance()
    assert (rt.get("5").args, rt.get("500"), rt.get("new").status) == ([5], None, "active")
    assert (rt.get("cron").next_run, len(fetched) < 130) == (at("10:00"), True)

    PeriodicTask.objects.update(queue="bulk")
    site.advance("59s")
    assert rt.get("999").options["queue"] == "bulk"
    PeriodicTask.objects.update(queue="announced")
    models.PeriodicTasks.update_changed()
    site.advance()
    assert rt.get("999").options["queue"] == "announced"


def test_a_rollback_schedules_nothing(site):
    with transaction.atomic():
        add("undone")
        transaction.set_rollback(True)
    site.advance("1m")
    assert ids() == []


def test_bad_rows_are_named_and_health_gives_the_line_to_add(site):
    add("good")
    add("off", "other.off", enabled=False)
    denied, garbled = add("denied", "other.task"), add("garbled")
    site.advance()
    garbled.args = "[1"
    garbled.save()
    site.advance()
    assert (ids(), sorted(rt.sources.get("django-celery-beat").problems)) == (
        ["garbled", "good"],
        ["denied", "garbled"],
    )
    assert (check().level, check().advice) == (
        "failure",
        "Add this to the app's code: rt.allow('other.task')",
    )
    denied.delete()
    garbled.enabled = False
    garbled.save()
    site.advance()
    assert (ids(), check().level) == (["good"], "ok")


@pytest.mark.parametrize(
    ("fields", "start", "end"),
    [
        ({"kwargs": "{'to': 1}"}, "kwargs: is not JSON: ", "; JSON takes double quotes"),
        ({"headers": "[1]"}, "headers: ", "must be a JSON object"),
    ],
)
def test_a_row_with_bad_json_names_its_field(site, fields, start, end):
    add("garbled", **fields)
    site.advance()
    problem = rt.sources.get("django-celery-beat").problems["garbled"]
    assert (problem.startswith(start), problem.endswith(end)) == (True, True)


def test_a_model_object_is_no_id(site):
    with pytest.raises(InvalidInput, match="not PeriodicTask; pass the object's key"):
        rt.agents.save(add("row"))


def test_any_name_will_do(site):
    names = ["system-cleanup", "flow-x", " padded", "two\nlines", "Zoë's report #1"]
    for name in names:
        add(name)
    site.advance("1h")
    assert sorted(ran) == sorted((name,) for name in names)
    assert set(PeriodicTask.objects.values_list("total_run_count", flat=True)) == {1}


def test_the_row_of_a_beat_schedule_entry_switches_it_and_counts_its_runs(site, admin):
    add("coded", "site.coded")
    add("celery.backend_cleanup", "celery.backend_cleanup")
    site.advance("1h")
    assert (ids(), row("coded").total_run_count) == ([], 1)
    act(admin, "disable_tasks", "coded")
    site.advance("2h")
    act(admin, "enable_tasks", "coded")
    site.advance("1h")
    assert slots("beat-coded") == [at("01:00"), at("04:00")]


def test_a_loss_of_data_keeps_the_phase_and_repeats_nothing(site, routines_redis):
    add("hourly")
    add("once", **clocked(at("00:10")))
    site.advance("80m")
    routines_redis.client.flushall()
    site.clock.advance()
    rt.sync()
    site.advance("1h")
    assert (ran, slots("hourly")) == ([("once",), ("hourly",), ("hourly",)], [at("02:00")])


def test_coming_back_repeats_nothing_that_the_old_scheduler_ran(site):
    add("hourly")
    site.advance()
    site.clock.jump("150m")
    PeriodicTask.objects.update(last_run_at=at("02:20"))
    site.restart()
    site.advance("1h")
    assert slots("hourly") == [at("03:20")]


def test_a_database_that_fails_retires_nothing_and_loses_no_count(site):
    add("hourly")
    site.advance()
    site.clock.advance("2h")

    def refuse(*_):
        raise DatabaseError("the server has gone")

    with connection.execute_wrapper(refuse), pytest.raises(DatabaseError):
        site.follower.step()
    assert (ids(), check().level, "has gone" in check().message) == (["hourly"], "failure", True)
    site.advance()
    assert (row("hourly").total_run_count, check().level) == (2, "ok")


@pytest.mark.parametrize("has_mark", [True, False], ids=["this release", "0.1.0"])
def test_migrated_rows_are_not_followed_and_an_edit_fails_health(site, routines_redis, monkeypatch, has_mark):
    task = add("report")
    routines_redis.client.flushall()
    site.clock.advance("1s")
    assert [move.outcome for move in rt.migrate(apply=True).moves] == ["created"]
    if not has_mark:
        rt.store.following.note_migration(None)
    site.restart()
    site.advance("1h")
    assert (rt.get("report").owner, row("report").total_run_count, check().level) == (None, 0, "ok")
    assert rt.reconcile().findings == []

    task.args = "[1]"
    task.save()
    site.advance("6s")
    assert (rt.get("report").args, check().level, "report (edited" in check().message) == (
        [],
        "failure",
        True,
    )
    monkeypatch.setattr(rt.settings, "django_celery_beat", True)
    site.advance("6s")
    assert (rt.get("report").args, rt.get("report").owner, check().level) == ([1], "source", "ok")


def test_followed_rows_are_not_migrated_and_reconcile_compares_with_them(site):
    add("report")
    site.advance()
    assert [move.outcome for move in rt.migrate(apply=True).moves] == ["skipped"]
    PeriodicTask.objects.update(args="[1]")
    assert [(f.routine, f.kind) for f in rt.reconcile(apply=True).findings] == [("report", "drifted")]
    add("next")
    site.advance()
    site.advance()
    assert (rt.get("report").args, ids()) == ([1], ["next", "report"])


@pytest.mark.skipif(connection.vendor != "postgresql", reason="only PostgreSQL has schemas")
def test_the_manuals_way_into_a_tenants_schema():
    page = {"transaction": transaction, "rt": Routines(app := Celery(set_as_current=False)), "app": app}
    exec(next(text for text in examples("django.md") if "def in_schema" in text), page)
    with connection.cursor() as cursor:
        cursor.execute('CREATE SCHEMA "Ada, Inc"')
        with page["in_schema"]("Ada, Inc"):
            assert cursor.execute("SELECT current_schema()").fetchone() == ("Ada, Inc",)
        assert cursor.execute("SELECT current_schema()").fetchone() == ("public",)


@pytest.mark.slow
def test_real_beats_follow_the_admin_and_going_back_repeats_nothing(admin, redis_server, tmp_path):
    env = {
        "SITE_DATABASE": os.environ["SITE_DATABASE"],
        "SITE_BROKER": redis_server.url,
        "DJANGO_SETTINGS_MODULE": "tests.sources.django_site",
        "PYTHONPATH": Path(__file__).parents[2],
    }
    seen = Routines(Celery(broker=redis_server.url, set_as_current=False))
    add("overdue", last_run_at=datetime.now(UTC) - timedelta(minutes=61))
    add("once", **clocked(datetime.now(UTC)))
    together = [add(f"task {n}", args=f"[{n}]", **clocked(datetime.now(UTC))).name for n in range(5)]

    def beat(*options):
        return Beat("tests.sources.django_site", tmp_path, *options, env=env)

    with beat() as first, beat() as second:
        submit(admin, f"{TASKS}add/", **FORM, name="often", interval=every(1, "seconds").pk)
        wait_until(lambda: row("often").total_run_count >= 2)
        sent = [json.loads(text)["headers"] for text in redis_server.client.lrange("celery", 0, -1)]
        named = {headers["periodic_task_name"]: headers["argsrepr"] for headers in sent}
        assert [named[name] for name in together] == [f"[{n}]" for n in range(5)]
        first.send_signal(signal.SIGTERM)
        first.wait()
        redis_server.client.flushall()
        wait_until(lambda: seen.get("overdue") and seen.jobs.list(routine="often").total)
        act(admin, "delete_selected", "often")
        wait_until(lambda: seen.get("often") is None)
        add("last", **clocked(datetime.now(UTC)))
        wait_until(lambda: seen.jobs.list(routine="last").total, interval=0.01)
        second.send_signal(signal.SIGTERM)
        second.wait()
    assert (row("overdue").total_run_count, row("once").enabled, row("last").enabled) == (1, False, False)

    add("marker", last_run_at=datetime.now(UTC) - timedelta(minutes=61))
    with beat("-S", "django").start(wait=False) as old:
        old.wait_for_log("Sending due task marker")
        assert old.logs().count("Sending due task") == 1
