"""Slots that pass while Redis is away are missed slots, on real beats and workers."""

import json
import time

import pytest

from tests.harness import wait_until
from tests.harness.monitor_server import MonitorServer

ID = "system-invoice"
CODE = """
from pathlib import Path

@rt.source("tenants", of="agents", every="1s")
def tenants():
    if Path("database-is-away").exists():
        raise ConnectionError("the database is away")
    return [{{"id": f"t{{n}}", "tz": "UTC" if n % 2 else "Asia/Tokyo"}} for n in range(6)]

@app.task(name="remind")
def remind():
    record(what="reminder")

rt.allow(remind)

@rt.source("reminders", every="1s")
def reminders():
    return [{{"id": "once", "task": "remind", "at": {slot}, "agent": "t1"}}]

@rt.system("invoice", per_agent=True, every="1d", start={slot}, **{options})
def invoice(job):
    if job.agent == "t0" and Path("no-card").exists():
        raise PermanentError("no card")
    record(what="invoice", agent=job.agent)

@rt.system("tick", every="1d", start={slot}, missed_window="1s")
def tick(job):
    record(what="tick")
"""


def deploy(project, slot, conf=(), **options):
    project.write(CODE.format(slot=slot, options=options), routines_lease=2, **dict(conf))
    return project.rt


def wait_for_slot(slot, after=0):
    wait_until(lambda: time.time() > slot + after, 60)


@pytest.mark.slow
@pytest.mark.parametrize("keep_data", [False, True])
def test_a_slot_that_passes_while_redis_is_away_is_missed_and_not_forgotten(project, own_redis, keep_data):
    rt = deploy(project, slot := round(time.time()) + 12)
    project.start()
    wait_until(lambda: rt.get("once"), 10)
    own_redis.kill()
    assert time.time() < slot
    if not keep_data:
        (project.folder / "database-is-away").touch()
    wait_for_slot(slot, 1.5)
    own_redis.start(keep_data=keep_data)

    if not keep_data:
        wait_until(lambda: rt.get(ID) and "waits for the first sync" in rt.why(ID).summary)
        (project.folder / "database-is-away").unlink()
    project.wait_for_records(1, what="reminder")
    project.wait_for_records(6, what="invoice")
    wait_until(lambda: not rt.missing(ID).total)
    assert sorted(row["agent"] for row in project.records(what="invoice")) == [f"t{n}" for n in range(6)]
    assert [run.reason for run in rt.missing("system-tick")] == ["missed"]
    assert "while Redis could not be used" in rt.why("system-tick").summary


@pytest.mark.slow
@pytest.mark.parametrize("survivor", ["beat", "archive"])
def test_a_slot_that_ran_before_the_loss_does_not_run_again_and_a_later_one_runs(
    project, own_redis, survivor
):
    conf = {"routines_archive_url": f"sqlite:///{project.folder}/archive.db"} if survivor == "archive" else {}
    rt = deploy(project, slot := round(time.time()) + 8, conf)
    project.write(
        project.path.read_text() + f'rt.system("later", at={slot + 6})(lambda job: record(what="later"))',
        prelude=False,
    )
    rt, processes = project.rt, project.start()
    project.wait_for_records(6, what="invoice")
    parent = rt.jobs.wait(rt.why(ID).job.id)
    wait_until(lambda: survivor == "beat" or rt.store.archive.read([parent.id]))
    for process in processes if survivor == "archive" else ():
        process.kill()
    own_redis.kill()
    assert time.time() < slot + 6
    wait_for_slot(slot, 6.5)
    own_redis.start(keep_data=False)
    if survivor == "archive":
        project.start()

    project.wait_for_records(1, what="later")
    wait_until(lambda: rt.get("once"))
    assert (len(project.records(what="invoice")), rt.get("once").status) == (6, "finished")
    page = rt.missing(ID, since=slot)
    assert (page.total, page.known_since is None) == (0, survivor == "archive")
    assert (rt.why(ID, slot).verdict, rt.backfill(ID, slot).jobs) == (
        "unknown" if survivor == "beat" else "ran",
        [],
    )


def test_a_deadline_from_the_command_line(project):
    with MonitorServer() as monitor:
        conf = {"routines_ping_hosts": [monitor.host]}
        url = f"http://{monitor.host}/ping"
        rt = deploy(project, round(time.time()), conf, deadline="1s", ping_url=url)
        (project.folder / "no-card").touch()
        project.start()
        wait_until(lambda: rt.get(ID) and [run.reason for run in rt.missing(ID)] == ["failed"])
        wait_until(lambda: monitor.paths.count("/ping/fail") == 2)
        found = project.cli("missing", "--json")
        rows = [row["agent"] for row in json.loads(found.stdout)["items"] if row["routine"] == ID]
        assert (found.returncode, rows) == (1, ["t0"])

        assert project.cli("waive", ID, "--note", "paid by cheque").stdout.startswith("Waived 1 slot (")
        wait_until(lambda: monitor.paths[-1] == "/ping")
        found = project.cli("missing", ID)
        assert (found.returncode, found.stdout) == (0, "No run is missing.\n")
