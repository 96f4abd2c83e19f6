"""Jobs as a real Flower shows and revokes them."""

import sys
from contextlib import suppress

import httpx
import pytest

from tests.harness import Process, free_port, wait_until

SHOP = """
@rt.step("hold")
def hold(job, items):
    record(started=job.id)
    while not job.cancelled:
        time.sleep(0.05)
    return [1]

@rt.step("note")
def note(job, items):
    record(noted=job.id)

@rt.step("each", each=True)
def each(job, item):
    if item == "stuck":
        raise RetryAfter(3600)

@rt.system("digest", cron="0 0 29 2 *", per_agent=True)
def digest(job): ...

@rt.system("stuck", cron="0 0 29 2 *", per_agent=True, retry_delay="1h")
def stuck(job):
    raise OSError("down")

@rt.backlog("warm")
def warm(job, item): ...

@app.task(name="shop.report")
def report(seconds):
    record(started=current_job().id)
    time.sleep(seconds)

rt.allow(report)
"""


class Flower:
    def __init__(self, project):
        port = free_port()
        command = [sys.executable, "-m", "celery", "-A", project.module_name, "flower"]
        options = ["--address=127.0.0.1", f"--port={port}", "--basic-auth=ada:secret"]
        project.launch(Process([*command, *options], project.folder, label="flower"))
        self.http = httpx.Client(
            base_url=f"http://127.0.0.1:{port}", auth=("ada", "secret"), timeout=30, trust_env=False
        )

    def hears_a_worker(self):
        with suppress(httpx.TransportError):
            return any(self.http.get("/api/workers", params={"status": True}).json().values())

    def task(self, id, state):
        def look():
            response = self.http.get(f"/api/task/info/{id}")
            return response.is_success and response.json()["state"] == state and response.json()

        return wait_until(look, what=f"Flower to show {id} as {state}")

    def revoke(self, id, **params):
        self.http.post(f"/api/task/revoke/{id}", params=params).raise_for_status()


@pytest.fixture(scope="module")
def flower(module_project):
    module_project.write(SHOP, worker_send_task_events=True, task_send_sent_event=True)
    flower = Flower(module_project)
    module_project.start()
    with flower.http:
        wait_until(flower.hears_a_worker, timeout=90)
        yield flower


@pytest.fixture
def rt(module_project, flower):
    module_project.rt.agents.save("ada")
    return module_project.rt


def test_each_job_has_a_readable_name_with_its_routine_and_agent(rt, flower):
    rt.flows.save("news", agent="ada", steps=["note"])
    rt.register("report-42", "shop.report", cron="0 0 29 2 *", args=[0])
    flow, parent, plain = map(rt.run, ["flow-news", "system-digest", "report-42"])
    rt.backlogs.push("warm", [1])
    rt.jobs.wait(parent)
    ids = [flow, parent, rt.jobs.list(parent=parent)[0].id, rt.jobs.list(routine="backlog:warm")[0].id, plain]
    shown = [flower.task(id, "SUCCESS") for id in ids]
    assert [(task["name"], task["kwargs"]) for task in shown] == [
        ("flow", "{'routine': 'flow-news', 'agent': 'ada'}"),
        ("system-digest", "{'routine': 'system-digest'}"),
        ("system-digest", "{'routine': 'system-digest', 'agent': 'ada'}"),
        ("backlog:warm", "{'routine': 'backlog:warm'}"),
        ("shop.report", "{}"),
    ]


def ending(rt, id):
    job = rt.jobs.wait(id)
    return job.state, job.reason


def test_revoking_cancels_a_job_whose_message_no_worker_has_seen(rt, flower):
    rt.flows.save("unread", agent="ada", steps=["note"], queue="unread")
    id = rt.flows.run("unread")
    shown = flower.task(id, "PENDING")
    assert (shown["name"], shown["kwargs"]) == (
        "routines.run_flow",
        "{'routine': 'flow-unread', 'agent': 'ada'}",
    )
    flower.revoke(id)
    assert ending(rt, id) == ("cancelled", "revoked")


def test_revoking_a_running_flow_stops_it_after_its_step(module_project, rt, flower):
    rt.flows.save("held", steps=["hold", "note"])
    id = rt.flows.run("held")
    module_project.wait_for_records(started=id)
    flower.revoke(id)
    assert ending(rt, id) == ("cancelled", "revoked")
    flower.task(id, "SUCCESS")
    assert module_project.records(noted=id) == []


def test_terminating_a_running_task_is_a_cancellation_and_no_failure(module_project, rt, flower):
    rt.register("long", "shop.report", cron="0 0 29 2 *", args=[600])
    id = rt.run("long")
    module_project.wait_for_records(started=id)
    flower.revoke(id, terminate="true")
    flower.task(id, "REVOKED")
    assert (ending(rt, id), rt.get("long").streaks) == (("cancelled", "revoked"), {})


def test_revoking_a_fan_out_cancels_children_that_wait_for_a_retry(rt, flower):
    parent = rt.run("system-stuck")
    (child,) = wait_until(lambda: rt.jobs.list(parent=parent, state="waiting").items)
    flower.revoke(parent)
    assert ending(rt, parent) == ending(rt, child.id) == ("cancelled", "revoked")


def test_an_enqueued_task_shows_under_its_own_name_and_can_be_revoked_before_its_time(rt, flower):
    soon, later = (rt.enqueue("shop.report", args=[0], agent="ada", delay=delay) for delay in (0.1, "1d"))
    shown = flower.task(soon, "SUCCESS")
    assert (shown["name"], shown["args"], bool(shown["sent"])) == ("shop.report", "[0]", True)
    flower.revoke(later)
    assert ending(rt, later) == ("cancelled", "revoked")


def test_a_parallel_steps_items_have_a_name_and_revoking_their_flow_cancels_them(rt, flower):
    rt.flows.save("import", steps=["each"])
    flow = rt.run("flow-import", items=["fine", "stuck"])
    (stuck,) = wait_until(lambda: rt.jobs.list(parent=flow, state="waiting").items)
    assert flower.task(rt.jobs.list(parent=flow)[0].id, "SUCCESS")["name"] == "flow-item"
    flower.revoke(flow)
    assert ending(rt, flow) == ending(rt, stuck.id) == ("cancelled", "revoked")
