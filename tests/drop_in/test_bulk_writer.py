"""The bulk writer makes the messages that Celery would, and stands aside for anything that is hooked."""

import functools
import gc
import json
import uuid
from base64 import b64decode
from datetime import UTC, datetime

import pytest
from celery import Celery, Task
from celery.signals import after_task_publish, before_task_publish
from kombu import Producer

from routines.model.entry import read_entry
from routines.publish.sender import Outgoing

SHOP = """
@app.task(name="report", time_limit=30)
def report(first=None, second=None, who=None):
    pass

rt.allow(report)
"""
CALLS = [
    ([1], {}),
    ([2], {}),
    ([], {"who": "it's"}),
    ([datetime(2030, 1, 1, tzinfo=UTC), {"a": [[[[1]]]]}], {"who": 2}),
    (["é\n" * 1000, 2**62], {}),
    ([], {}),
]


@pytest.fixture
def send(project, redis_server):
    """Return a function that sends CALLS as one batch, and gives the messages and how many were copies."""

    def send(**options):
        rt, jobs = project.rt, []
        for number, (args, kwargs) in enumerate(CALLS):
            rt.register(f"r{number}", "report", every="weekly", args=args, kwargs=kwargs, options=options)
            definition = read_entry(rt.store.timers.read([f"r{number}"])[0].entry).definition
            jobs.append(Outgoing(str(uuid.UUID(int=number)), "task", f"r{number}", definition))
        rt.sender.send(jobs)
        texts = redis_server.client.rpop("celery", 10)
        messages = list(map(json.loads, texts))
        assert len({message["properties"].pop("delivery_tag") for message in messages}) == len(CALLS)
        # kombu puts a space after each colon.
        return messages, sum(text.startswith('{"body":"') for text in texts)

    # Before Celery 5.7, an app hears no new receiver once an earlier test's dead one is cleared away.
    gc.collect()
    for signal in (before_task_publish, after_task_publish):
        signal.has_listeners()
    project.write(SHOP)
    return send


@pytest.mark.parametrize("options", [{}, {"headers": {"tenant": "ada"}, "serializer": "yaml"}])
def test_copies_equal_celerys_own(send, options):
    messages, copies = send(**options)
    heard = []

    def listen(headers, **_):
        heard.append(headers["id"])

    after_task_publish.connect(listen, weak=False)
    try:
        assert send(**options) == (messages, 0)
    finally:
        after_task_publish.disconnect(listen)
    assert (copies, len(heard)) == (len(CALLS) - 2, len(CALLS))


@pytest.mark.parametrize("hook", [(Task, "apply_async"), (Celery, "send_task"), (Producer, "publish")])
def test_a_wrapper_that_borrows_celerys_name_sees_every_message(send, monkeypatch, hook):
    original, calls = getattr(*hook), []

    @functools.wraps(original)
    def wrapper(*args, **kwargs):
        calls.append(args)
        return original(*args, **kwargs)

    del wrapper.__wrapped__
    monkeypatch.setattr(*hook, wrapper)

    assert (send()[1], len(calls)) == (0, len(CALLS))


@pytest.mark.parametrize("options", [{"expires": 60}, {"compression": "gzip"}])
def test_what_it_cannot_reproduce_is_left_to_celery(send, options):
    assert send(**options)[1] == 0


def test_a_receiver_that_is_connected_later_is_heard(send):
    def stamp(headers, **_):
        headers["stamp"] = headers["id"]

    assert send()[1]
    before_task_publish.connect(stamp, weak=False)
    try:
        assert all(message["headers"]["stamp"] == message["headers"]["id"] for message in send()[0])
    finally:
        before_task_publish.disconnect(stamp)


def test_each_job_of_a_burst_has_its_task_sent_event(project, redis_server):
    rt = project.write(SHOP, task_send_sent_event=True).rt
    rt.register("r", "report", every="weekly")
    ids = [str(uuid.UUID(int=number)) for number in range(40)]
    with redis_server.client.pubsub() as listener:
        listener.psubscribe("*celeryev*")
        listener.get_message(timeout=10)
        rt.sender.send([Outgoing(id, "task", "r", rt.store.timers.entry("r").definition) for id in ids])
        message = json.loads(listener.get_message(timeout=10)["data"])

    assert [event["uuid"] for event in json.loads(b64decode(message["body"]))] == ids
