"""Jobs run in an app that has called `sentry_sdk.init()`."""

import json
from contextlib import suppress

from tests.harness import wait_until

SHOP = """
if os.environ.get("SENTRY"):
    import sentry_sdk

    class Nowhere(sentry_sdk.Transport):
        def capture_envelope(self, envelope): ...

    sentry_sdk.init("http://key@127.0.0.1/1", transport=Nowhere)

@app.task(name="report")
def report():
    record(what="entry")

@rt.system("digest", every=0.2)
def digest(job):
    record(what="system")

app.conf.beat_schedule = {"report": {"task": "report", "schedule": 0.2}}
"""


def test_entries_and_system_schedules_run_under_sentry(project):
    project.write(SHOP)
    project.beat(env={"SENTRY": "1"}, wait=False)
    project.worker(env={"SENTRY": "1"})

    assert project.wait_for_records(what="entry")
    assert project.wait_for_records(what="system")
    assert not project.rt.jobs.list(state="failed").items


BURST = """
import sentry_sdk
from sentry_sdk.integrations.celery import CeleryIntegration

class Recorded(sentry_sdk.Transport):
    def capture_envelope(self, envelope):
        for item in envelope.items:
            if item.type == "check_in":
                record(what="check-in", **item.payload.json)

if os.environ.get("SENTRY"):
    integration = CeleryIntegration(monitor_beat_tasks=True)
    sentry_sdk.init("http://key@127.0.0.1/1", transport=Recorded, integrations=[integration])

@app.task(name="report")
def report(number): ...

rt.allow(report)
"""


def test_each_job_of_a_burst_has_its_trace_check_in_and_sent_event(project, redis_server):
    rt, count = project.write(BURST, task_send_sent_event=True).rt, 600
    rt.store.link.clock = lambda: 1_700_000_000_000  # So long ago that all are due.
    rt.register_many({"id": f"r{n}", "task": "report", "args": [n], "every": "daily"} for n in range(count))
    rt.store.link.clock = None
    events = {}

    def note(event):
        events[event["uuid"]] = event["args"]

    with project.app.connection() as connection:
        receiver = project.app.events.Receiver(connection, {"task-sent": note}, routing_key="task.sent")
        with receiver.consumer_context(wakeup=False) as (listening, _, _):
            with suppress(TimeoutError):
                listening.drain_events(timeout=0.1)  # It subscribes.
            project.beat(env={"SENTRY": "1"}, wait=False)
            while len(events) < count:
                listening.drain_events(timeout=60)
    wait_until(lambda: rt.jobs.counts().get("queued") == count)

    headers = [json.loads(text)["headers"] for text in redis_server.client.lrange("celery", 0, -1)]
    check_ins = {row["check_in_id"]: row["monitor_slug"] for row in project.records(what="check-in")}
    assert events == {each["id"]: each["argsrepr"] for each in headers}
    assert len({each["sentry-trace"][:32] for each in headers}) == count
    assert check_ins == {each["sentry-monitor-check-in-id"]: each["routines"][2] for each in headers}
