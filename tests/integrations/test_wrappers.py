"""What surrounds each attempt."""

import sys
from contextlib import contextmanager

import pytest

from routines.definitions.wrappers import JobWrapper, around_job
from tests.harness import Process, telemetry
from tests.harness.packages import python_path

INTERLEAVED = """
import asyncio, telemetry
from routines.definitions.wrappers import around_job
from routines.integrations import JOB_WRAPPERS
telemetry.start(record)

async def attempt(agent, all_inside):
    with around_job(JOB_WRAPPERS, f"flow-{agent}", {"agent": agent}) as on_error:
        await all_inside.wait()
        try:
            {"ada": 1, "cy": 1}[agent]
        except KeyError as error:
            on_error(error, is_final=True)
        await all_inside.wait()

async def attempts():
    all_inside = asyncio.Barrier(3)
    await asyncio.gather(*(attempt(agent, all_inside) for agent in ("ada", "bob", "cy")))

@app.task
def run_all():
    asyncio.run(attempts())

run_all.apply(throw=True)
"""


@pytest.mark.parametrize(
    ("requirements", "sdks"),
    [
        ((), ["sentry", "otel"]),
        pytest.param(["sentry-sdk==1.45.*"], ["sentry"], marks=pytest.mark.slow),
        pytest.param(["sentry-sdk==2.30.*"], ["sentry"], marks=pytest.mark.slow),
        pytest.param(["ddtrace"], ["ddtrace"], marks=pytest.mark.slow),
    ],
)
def test_attempts_that_interleave_in_one_task_keep_their_own_spans_and_tags(project, requirements, sdks):
    project.write(INTERLEAVED)
    with telemetry.environment(project.folder, sdks) as env:
        env["PYTHONPATH"] = python_path(*requirements)
        assert project.launch(Process([sys.executable, project.path], project.folder, env=env)).wait() == 0

    for sdk in sdks:
        spans = [span for span in project.records(sdk=sdk) if span["name"].startswith("flow-")]
        seen = sorted((span["name"], span["tags"]["agent"], span["failed"]) for span in spans)
        assert seen == [("flow-ada", "ada", False), ("flow-bob", "bob", True), ("flow-cy", "cy", False)]
    events = [(event["name"], event["tags"]["agent"]) for event in project.records(what="event")]
    assert events == ([("flow-bob", "bob")] if "sentry" in sdks else [])


@pytest.mark.parametrize("broken", ["enter", "error", "exit"])
def test_a_wrapper_that_fails_is_logged_and_the_others_go_on(broken, caplog):
    passed = []

    def wrapper(failing_at):
        def reach(stage):
            if stage == failing_at:
                raise RuntimeError(stage)
            passed.append((failing_at, stage))

        @contextmanager
        def wrap(module, name, tags):
            reach("enter")
            try:
                yield lambda error, *, is_final: reach("error")
            finally:
                reach("exit")

        return wrap

    wrappers = [
        JobWrapper("sys", wrapper(broken)),
        JobWrapper("sys", wrapper(None)),
        JobWrapper("not_imported", wrapper("enter")),
    ]
    with around_job(wrappers, "flow-news", {}) as on_error:
        on_error(KeyError(), is_final=True)

    assert [stage for failing_at, stage in passed if failing_at is None] == ["enter", "error", "exit"]
    assert [str(record.exc_info[1]) for record in caplog.records] == [broken]


def test_opentelemetry_applies_only_once_the_app_has_set_a_provider(project):
    script = """
from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider
from routines.integrations import JOB_WRAPPERS
(wrapper,) = (each for each in JOB_WRAPPERS if each.module == trace.__name__)
assert not wrapper.applies
trace.set_tracer_provider(TracerProvider())
assert wrapper.applies
"""
    with Process([sys.executable, "-c", script], project.folder) as process:
        assert process.wait(60) == 0, process.tail()
