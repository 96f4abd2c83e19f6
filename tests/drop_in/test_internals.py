"""A Celery that lacks something that the library uses stops the process, in one line."""

import pytest
from billiard.pool import ApplyResult
from celery import Celery, signals
from celery.app import trace
from celery.worker import control, state
from celery.worker.request import Request
from kombu import Connection

from routines.celery_internals.startup import check_worker

RENAME = """
if os.environ.get("RENAME"):
    from {module} import {owner} as owner
    owner.renamed = owner.{name}
    del owner.{name}
"""


@pytest.mark.parametrize(
    ("owner", "name"),
    [
        (state, "active_requests"),
        (trace, "build_tracer"),
        (control, "revoke"),
        (Request, "_apply_result"),
        (Request, "on_timeout"),
        (ApplyResult, "_write_to"),
        (Connection, "_do_close_transport"),
        (type(signals.import_modules), "_live_receivers"),
    ],
)
def test_a_missing_attribute_is_named(monkeypatch, caplog, owner, name):
    app = Celery(broker="memory://", set_as_current=False)
    check_worker(app)
    monkeypatch.delattr(owner, name)

    with pytest.raises(SystemExit):
        check_worker(app)

    (line,) = caplog.messages
    assert f".{name})" in line


@pytest.mark.parametrize(
    ("role", "module", "owner", "name"),
    [
        ("worker", "celery.worker", "state", "active_requests"),
        pytest.param(
            "worker", "celery.worker.consumer", "Consumer", "update_strategies", marks=pytest.mark.slow
        ),
        pytest.param("beat", "kombu.transport.redis", "Channel", "_put_fanout", marks=pytest.mark.slow),
    ],
)
def test_the_process_stops_with_one_line(project, role, module, owner, name):
    project.write(RENAME.format(module=module, owner=owner, name=name))
    process = getattr(project, role)(env={"RENAME": 1}, wait=False)

    assert process.wait(60) == 2
    assert process.logs().count(name) == 1
    assert "Traceback" not in process.logs()
