"""A worker whose processes are forked or spawned, with a beat of its own."""

import signal

import pytest

from tests.harness import wait_until
from tests.saas.site import deployed

SOURCE = """
from pathlib import Path

@app.task(name="shop.report")
def report():
    record(what="task", routine=current_job().routine)

app.conf.beat_schedule = {"report": {"task": "shop.report", "schedule": 0.5}}

@rt.system("tick", every=0.5)
def tick(job):
    record(what="system")

@rt.step("wait")
def wait(job, items):
    record(what="step")
    while not Path("go").exists():
        time.sleep(0.05)
    time.sleep(0.2)
    return [1]
"""


@pytest.mark.parametrize("start_method", ["fork", "spawn"])
def test_an_embedded_beat_runs_the_code_and_a_warm_shutdown_hands_a_flow_back(project, start_method):
    rt = project.write(SOURCE).rt
    worker = project.worker("-B", start_method=start_method)

    project.wait_for_records(what="system")
    project.wait_for_records(what="task", routine="beat-report")

    rt.flows.save("long", steps=["wait"] * 12)
    job = rt.run("flow-long")
    project.wait_for_records(what="step")
    worker.send_signal(signal.SIGTERM)
    worker.wait_for_log("Warm shutdown")
    (project.folder / "go").touch()

    assert worker.wait() == 0
    assert len(project.records(what="step")) < 4
    assert rt.jobs.require(job).state in ("waiting", "unsent", "queued")


@pytest.mark.slow
def test_a_django_project_runs_in_spawned_processes(tmp_path):
    with deployed(tmp_path) as site:
        site.worker("-B", start_method="spawn")

        site.wait_for_job("system-billing", agent="ada")
        site.wait_for_job("flow-orders-ada")
        site.wait_for_job("beat-count-tenants")
        wait_until(lambda: site.rt.sources.get("django-celery-beat").status == "synced")
