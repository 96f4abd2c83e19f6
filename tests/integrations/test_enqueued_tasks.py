"""Enqueued tasks on a real beat and worker: their traces, and a store that is full or away."""

from collections import Counter

import pytest

from routines import NoRoom, StoreUnavailable
from tests.harness import telemetry

SHOP = """
import telemetry
telemetry.start(record)

@app.task(name="caller")
def caller():
    record(what="caller", ids=telemetry.trace_ids())
    rt.enqueue(called)
    rt.enqueue(called, delay=0.2)
    rt.enqueue("enqueued", queue="unread")
    app.send_task("sent", queue="unread")
    rt.enqueue(own, queue="unread")
    plain.apply_async(queue="unread")

@app.task(name="own")
def own(): ...

@app.task(name="plain")
def plain(): ...

@app.task(name="called")
def called():
    record(what="called", ids=telemetry.trace_ids())

rt.allow(caller, called, own, "enqueued")
"""


def test_the_trace_goes_on_from_the_caller_also_if_a_beat_sends_the_task(project):
    rt = project.write("rt.allow('caller')").rt
    project.write(SHOP)
    with telemetry.environment(project.folder, ["sentry", "otel"]) as env:
        project.beat(env=env, wait=False)
        project.worker(env=env, concurrency=1)
        rt.enqueue("caller", agent="ada")
        called = project.wait_for_records(2, what="called")

    assert [run["ids"] for run in called] == [project.records(what="caller")[0]["ids"]] * 2
    # Sentry has as many spans for an enqueued task's message as for any other.
    spans = Counter(span["name"] for span in project.records(what="publish"))
    assert (spans["enqueued"], spans["own"]) == (spans["sent"], spans["plain"]) != (0, 0)


def test_a_call_is_refused_when_redis_is_nearly_full_or_away(project, own_redis):
    rt = project.write("rt.allow('task')").rt
    own_redis.client.config_set("maxmemory", 8_000_000)
    first, stored = rt.enqueue("task", delay="1d", key="first"), 1

    def fill():
        nonlocal stored
        while True:
            stored += len(rt.enqueue_many([{"task": "task", "args": ["x" * 1000], "delay": "1d"}] * 100))

    with pytest.raises(NoRoom, match="maxmemory"):
        fill()
    assert rt.jobs.counts()["waiting"] == stored > 1000
    assert rt.enqueue("task", delay="2d", key="first", replace=True) == first
    rt.jobs.cancel(first)

    own_redis.kill()
    with pytest.raises(StoreUnavailable):
        rt.enqueue("task")
