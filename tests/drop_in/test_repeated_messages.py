"""A message that is copied from an earlier one is the same as one that Celery makes."""

import json
from datetime import UTC, datetime

import pytest
from celery.signals import after_task_publish

SHOP = """
@app.task(name="report", time_limit=30)
def report(*args, **kwargs):
    pass

rt.allow(report)
"""
CALLS = [
    ([1], {}),
    ([], {"who": "it's"}),
    ([datetime(2030, 1, 1, tzinfo=UTC), {"a": [1]}], {"b": 2}),
    ([], {}),
]


@pytest.mark.parametrize("options", [{}, {"headers": {"tenant": "ada"}, "serializer": "pickle"}])
def test_repeated_messages_equal_celerys_own(project, redis_server, options):
    rt = project.write(SHOP).rt
    for number, (args, kwargs) in enumerate(CALLS):
        rt.register(f"r{number}", "report", every="weekly", args=args, kwargs=kwargs, options=options)

    def messages():
        ids = [rt.run(f"r{number}") for number in range(len(CALLS))]
        texts = redis_server.client.rpop("celery", 10)
        found = [json.loads(text.replace(id, "ID")) for id, text in zip(ids, texts, strict=True)]
        assert len({message["properties"].pop("delivery_tag") for message in found}) == len(CALLS)
        return found

    repeated, heard = messages(), []

    def listen(headers, **_):
        heard.append(headers["id"])

    after_task_publish.connect(listen)
    try:
        assert messages() == repeated
    finally:
        after_task_publish.disconnect(listen)
    assert len(heard) == len(CALLS)
