"""Stock beat's schedule file, and the first boot that adopts its timers."""

import dbm
import os
import pickle
from datetime import UTC, datetime, timedelta

import pytest
from celery.beat import PersistentScheduler

from routines import InvalidInput
from tests.faults.shop import watch_for
from tests.harness import wait_until

SHOP = """
from celery.schedules import crontab, schedule
app.conf.beat_schedule = {
    "weekly": {"task": "shop.report", "schedule": 7 * 86400, "args": [{1, 2}, Celery]},
    "yearly": {"task": "shop.report", "schedule": crontab(0, 0, day_of_month=1, month_of_year=1)},
    "rounded": {"task": "shop.report", "schedule": schedule(7 * 86400, relative=True)},
    "often": {"task": "shop.report", "schedule": 0.2},
}
"""
DAY = timedelta(days=1)
NOW = datetime.now(UTC).replace(microsecond=0)


def run_stock_beat(project, name="celerybeat-schedule", **days_ago):
    """Have stock beat write its file, with these last runs."""
    stock = PersistentScheduler(project.app, schedule_filename=str(project.folder / name))
    for entry, days in days_ago.items():
        last_run = (NOW - days * DAY).astimezone(project.app.timezone)
        stock.schedule[entry] = stock.schedule[entry].next(last_run)
    stock.close()
    return project.folder / name


@pytest.mark.parametrize("settings", [{}, {"timezone": "Asia/Tokyo"}, {"enable_utc": False}])
def test_last_runs_become_timers_and_the_file_is_untouched(project, settings):
    rt = project.write(SHOP, **settings).rt
    path = run_stock_beat(project, weekly=2)
    files = {file: file.read_bytes() for file in project.folder.glob("celerybeat*")}

    moves = rt.migrate(schedule_file=path, apply=True).moves

    assert [move.outcome for move in moves] == ["adopted"] * 5  # With celery.backend_cleanup.
    assert rt.get("beat-weekly").next_run == NOW + 5 * DAY
    assert {file: file.read_bytes() for file in project.folder.glob("celerybeat*")} == files


def test_a_file_that_fell_out_of_use_gives_its_phase_but_starts_no_run(project):
    rt = project.write(SHOP).rt
    rt.migrate(schedule_file=run_stock_beat(project, weekly=30), apply=True)

    assert rt.get("beat-weekly").next_run == NOW + 5 * DAY


def test_nothing_that_the_pickle_names_is_called(project):
    class Trap:
        def __reduce__(self):
            return os.mkdir, (str(project.folder / "sprung"),)

    project.write(SHOP).app.conf.beat_schedule["weekly"]["args"] = [Trap()]
    path = project.folder / "trapped"
    entries = {"weekly": PersistentScheduler.Entry("weekly", "shop.report", NOW, 0, 60, [Trap()])}
    with dbm.open(str(path), "c") as database:
        database["entries"] = pickle.dumps(entries)

    assert project.rt.migrate(schedule_file=path).moves[0].next_run == NOW + 7 * DAY
    assert not (project.folder / "sprung").exists()


def test_a_named_file_must_be_there_and_readable(project):
    path = project.folder / "notes"
    with pytest.raises(InvalidInput, match="cannot find"):
        project.rt.migrate(schedule_file=path)
    path.write_text("This is no database at all.")
    with pytest.raises(InvalidInput, match="cannot read"):
        project.rt.migrate(schedule_file=path)


def test_the_first_boot_adopts_timers_once_for_all_beats(project, redis_server):
    rt = project.write(SHOP, routines_lease=2).rt
    run_stock_beat(project, "state", weekly=2, rounded=8)
    beats = [project.beat("-s", "state", wait=False) for _ in range(2)]
    wait_until(lambda: all("Routines is ready" in beat.logs() for beat in beats))
    wait_until(lambda: any("Adopted" in beat.logs() for beat in beats))

    assert rt.get("beat-weekly").next_run == NOW + 5 * DAY
    assert len(wait_until(lambda: rt.jobs.list(routine="beat-rounded").items)) == 1
    assert sum(beat.logs().count("Adopted") for beat in beats) == 1

    # Neither a loss of data nor a restart goes back to the file.
    beats.pop().kill()
    run_stock_beat(project, "state", weekly=4)
    watch_for(project, 0.5)
    redis_server.client.flushall()
    wait_until(lambda: rt.get("beat-weekly"))
    beats[0].restart().wait_for_log("Routines is ready")
    assert (rt.get("beat-weekly").next_run, "Adopted" in beats[0].logs()) == (NOW + 5 * DAY, False)


def test_a_running_beat_restores_the_phase_that_was_handed_over_after_its_boot(project, redis_server):
    rt = project.write(SHOP, routines_lease=2).rt
    project.beat().wait_for_log("Routines is ready")
    rt.migrate(schedule_file=run_stock_beat(project, "elsewhere", weekly=2), apply=True)
    watch_for(project, 0.5)

    redis_server.client.flushall()

    assert wait_until(lambda: rt.get("beat-weekly")).next_run == NOW + 5 * DAY


def test_moving_in_again_repeats_no_run_of_a_custom_schedule(project):
    rt = project.write(SHOP).rt
    rt.migrate(schedule_file=run_stock_beat(project, rounded=20), apply=True)
    ran_here = int((NOW - 10 * DAY).timestamp() * 1000)
    rt.store.link.call("HSET", "polled", "beat-rounded", ran_here)
    rt.migrate(schedule_file=run_stock_beat(project, rounded=0), apply=True)

    project.beat()

    wait_until(lambda: rt.get("beat-rounded").timer > datetime.now(UTC))
    assert rt.jobs.list(routine="beat-rounded").total == 0


def test_a_failed_adoption_stops_no_tick_and_is_made_good(project):
    rt = project.write(SHOP, routines_lease=1).rt
    with dbm.open(str(project.folder / "celerybeat-schedule"), "c") as database:
        database["entries"] = b"damaged"
    beat = project.beat()
    beat.wait_for_log("will be tried again")
    wait_until(lambda: rt.jobs.list(routine="beat-often").total >= 2)
    beat.kill()
    phase = rt.get("beat-often").next_run

    dbm.open(str(project.folder / "celerybeat-schedule"), "n").close()  # Celery 5.5.0 cannot mend it.
    run_stock_beat(project, weekly=2, often=1)
    beat.start().wait_for_log("Adopted")

    assert rt.get("beat-weekly").next_run == NOW + 5 * DAY
    assert not (rt.get("beat-often").next_run - phase) % timedelta(seconds=0.2)
