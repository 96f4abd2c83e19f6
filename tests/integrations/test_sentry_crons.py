"""Check-ins from a real beat, through a transport in its process."""

import pytest

from tests.harness.packages import python_path

SOURCE = """
import sentry_sdk
from sentry_sdk.integrations.celery import CeleryIntegration

class Transport(sentry_sdk.Transport):
    def capture_envelope(self, envelope):
        for item in envelope.items:
            if item.type == "check_in":
                body = item.payload.json
                fields = {name: body.get(name) for name in ("status", "monitor_config", "duration")}
                record(slug=body["monitor_slug"], **fields)

    def capture_event(self, event):
        pass

if "beat" in sys.argv or "worker" in sys.argv:
    sentry_sdk.init(
        "http://key@127.0.0.1/1",
        transport=Transport,
        auto_enabling_integrations=False,
        integrations=[CeleryIntegration(monitor_beat_tasks=True)],
    )

@app.task(name="shop.report")
def report():
    pass

due = {"task": "shop.report", "schedule": 3600, "last_run_at": time.time() - 3600}
app.conf.beat_schedule = {"entry": due | {"sentry_monitor": "own"}, "stock": due}

@rt.system("backup", cron="30 3 1 1 *", tz="Asia/Tokyo", attempts=1, sentry_monitor="backup")
def backup(job):
    raise OSError("full")
"""
OLDER = [pytest.param(f"sentry-sdk=={v}", marks=pytest.mark.slow) for v in ("1.45.1", "2.30.0", "2.78.0")]


@pytest.mark.parametrize("sdk", [None, *OLDER])
def test_a_run_checks_in_once_at_each_end_beside_monitor_beat_tasks(project, sdk):
    project.write("import sys\n" + SOURCE)
    env = {"PYTHONPATH": python_path(sdk)} if sdk else {}
    project.worker(env=env, wait=False)
    project.beat(env=env)
    project.rt.run("system-backup")

    start, end = project.wait_for_records(2, slug="backup")
    assert (start["status"], end["status"], end["duration"] >= 0) == ("in_progress", "error", True)
    schedule = {"type": "crontab", "value": "30 3 1 1 *"}
    patience = {"checkin_margin": 6, "max_runtime": 66}  # For a wait in the queue, and a run of an hour.
    assert start["monitor_config"] == {"schedule": schedule, "timezone": "Asia/Tokyo", **patience}
    for slug in ("own", "stock"):
        assert sorted(row["status"] for row in project.wait_for_records(2, slug=slug)) == [
            "in_progress",
            "ok",
        ]
    assert project.records(slug="own")[0]["monitor_config"]["schedule"]["value"] == 60
    assert project.records(slug="own")[0]["monitor_config"]["max_runtime"] > 24 * 60
    assert not project.records(slug="entry")

    jobs = [project.rt.jobs.wait(project.rt.run("beat-entry")) for _ in range(4)]
    project.rt.run("system-backup")  # Check-ins are sent in order.
    project.wait_for_records(4, slug="backup")
    assert {job.state for job in jobs} == {"succeeded"}
    assert [row["status"] for row in project.records(slug="own")] == ["in_progress", "ok"] * 3
