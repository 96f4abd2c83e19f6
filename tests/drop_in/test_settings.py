"""`Routines(app)` selects the scheduler however the app is configured."""

from datetime import timedelta
from types import SimpleNamespace

import pytest
from celery import Celery
from celery.schedules import BaseSchedule, crontab

from routines import Routines
from routines.api.scheduler_choice import SCHEDULER
from routines_beat import RoutinesScheduler

SCHEDULE = {"nightly": {"task": "shop.report", "schedule": crontab(0, 3)}}
OTHER = "redbeat.RedBeatScheduler"
NEW = {"beat_schedule": SCHEDULE, "timezone": "Asia/Tokyo"}
OLD = {"CELERYBEAT_SCHEDULE": SCHEDULE, "CELERY_TIMEZONE": "Asia/Tokyo"}
DJANGO = {"CELERY_BEAT_SCHEDULE": SCHEDULE, "TIME_ZONE": "Asia/Tokyo", "CELERY_BEAT_SCHEDULER": OTHER}
WAYS = {
    "object": lambda app: app.config_from_object(SimpleNamespace(**NEW, beat_scheduler=OTHER)),
    "old object": lambda app: app.config_from_object(SimpleNamespace(**OLD)),
    "old object, left over": lambda app: app.config_from_object({**OLD, "CELERYBEAT_SCHEDULER": OTHER}),
    "namespace": lambda app: app.config_from_object(SimpleNamespace(**DJANGO), namespace="CELERY"),
    "update": lambda app: app.conf.update(NEW, beat_scheduler=OTHER),
    "old update": lambda app: app.conf.update(OLD, CELERYBEAT_SCHEDULER=OTHER),
    "reloaded": lambda app: (app.conf.timezone, app.config_from_object({**NEW, "beat_scheduler": OTHER})),
}


@pytest.mark.parametrize("is_first", [True, False])
@pytest.mark.parametrize("way", WAYS)
def test_the_scheduler_is_selected_and_reads_the_schedule(way, is_first):
    app = Celery(set_as_current=False)
    steps = [Routines, WAYS[way]]
    for step in steps if is_first else reversed(steps):
        step(app)

    assert app.conf.beat_scheduler == SCHEDULER
    cron = app.routines.catalog.code_declarations()["beat-nightly"].definition.recurrence.cron
    assert (cron.expression, cron.zone, cron.both_days) == ("0 3 * * *", "Asia/Tokyo", True)


def test_an_entry_added_at_run_time_joins_those_of_djangos_settings():
    app = Celery(set_as_current=False)
    WAYS["namespace"](app)
    scheduler = RoutinesScheduler(app, lazy=True)

    scheduler.add(name="hourly", task="shop.report", schedule=3600)

    assert {"nightly", "hourly"} <= scheduler.schedule.keys()


@pytest.mark.parametrize(
    ("backend", "is_added"), [("file:///tmp", True), ("redis://", False), ("disabled", True)]
)
def test_backend_cleanup_is_added_where_stock_beat_adds_it(backend, is_added):
    from celery.beat import Scheduler

    app = Celery(backend=backend, set_as_current=False)
    stock = Scheduler(app, lazy=True)
    stock.install_default_entries({})
    ours = Routines(app).catalog.beat_schedule[0]

    assert [f"beat-{name}" for name in stock.schedule] == list(ours)
    if is_added:
        entry = ours["beat-celery.backend_cleanup"]
        assert entry.schedule == stock.schedule["celery.backend_cleanup"].schedule
        assert entry.given["options"] == stock.schedule["celery.backend_cleanup"].options


def test_other_schedulers_fields_are_understood_and_a_bad_entry_harms_no_other():
    app = Celery(set_as_current=False)
    app.conf.beat_schedule = {
        "off": {"task": "a", "schedule": 60, "enabled": False, "description": "Two\n\x07lines"},
        "typo": {"task": "a", "schedule": 60, "kwarg": {}},
        "endless": {"task": "a", "schedule": float("inf")},
    }
    entries, problems = Routines(app).catalog.beat_schedule

    definition = entries["beat-off"].definition
    assert (definition.policy.enabled, definition.label) == (False, "Two lines")
    assert "did you mean 'kwargs'" in problems["beat-typo"]
    assert problems["beat-endless"].startswith("schedule: OverflowError")


def test_schedules_that_mean_never_give_timers_that_can_be_listed_and_restored(project):
    class Never(BaseSchedule):
        def is_due(self, last_run_at):
            return False, float("inf")

    schedules = {"long": timedelta.max, "never": Never()}
    project.app.conf.beat_schedule = {name: {"task": "a", "schedule": s} for name, s in schedules.items()}
    rt = project.rt
    rt.reconcile(apply=True)

    assert rt.get("beat-long").next_run.year > 2100
    assert {change.outcome for change in rt.import_(rt.export())} == {"unchanged"}
    assert rt.catalog.beat_schedule[0]["beat-never"].poll(0, 0) == (False, 36_500 * 86_400_000)
