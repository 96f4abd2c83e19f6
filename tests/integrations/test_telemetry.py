"""The library's own jobs in Sentry, OpenTelemetry and ddtrace, on a real beat and worker."""

import json
import os
import signal
from collections import Counter

import pytest

from tests.harness import NEVER, Project, RedisServer, telemetry, wait_until
from tests.harness.packages import python_path

SHOP = f"""
import telemetry
telemetry.start(record, **json.loads(os.environ.get("OPTIONS", "{{}}")))

class Locked(PermanentError):
    def __setattr__(self, name, value):
        if not name.startswith("__"):
            raise AttributeError("as a frozen dataclass would")
        super().__setattr__(name, value)

def behave(job, how):
    record(what="ran", job=job.id, ids=telemetry.trace_ids())
    if how == "permanent":
        raise Locked("no")
    if how == "failing" or (how == "flaky" and job.attempt == 1):
        raise KeyError("no")
    if how == "limited" and job.attempt == 1:
        raise RetryAfter(0)

WAYS = ["fine", "flaky", "limited", "failing", "permanent"]
RETRIED = dict(attempts=2, retry_delay=0.01)
rt.step("behave")(lambda job, items: behave(job, job.agent))
rt.system("each", at={NEVER!r}, per_agent=True, **RETRIED)(lambda job: behave(job, job.agent))
rt.system("packed", at={NEVER!r}, per_agent=True, pack=10, **RETRIED)(lambda job: behave(job, job.agent))
rt.system("often", every=0.2, max_runs=3)(lambda job: behave(job, "fine"))
rt.backlog("items", **RETRIED)(behave)

@rt.backlog("blocked", busy=lambda: 1 / 0, retry_delay=3600)
def blocked(job, item): ...

@rt.on_boot
def start():
    rt.agents.save_many(WAYS)
    for agent in WAYS:
        rt.flows.save(agent, agent=agent, steps=["behave"], **RETRIED)
        rt.flows.run(agent)
    rt.run("system-each")
    rt.run("system-packed")
    rt.backlogs.push("items", WAYS)
    rt.backlogs.push("blocked", [1])
"""
AGENTS = ["fine", "flaky", "limited", "failing", "permanent"]
ERRORS = {"failing": "KeyError", "permanent": "Locked"}
JOBS = [(routine, agent) for agent in AGENTS for routine in (f"flow-{agent}", "system-each", "system-packed")]


def slow(id, *requirements, sdks=("sentry",), **options):
    return pytest.param((requirements, sdks, options), id=id, marks=pytest.mark.slow)


@pytest.fixture(
    scope="module",
    params=[
        pytest.param(((), ("sentry", "otel"), {}), id="pinned"),
        slow("sentry-1.45", "sentry-sdk==1.45.*"),
        slow("sentry-2.30", "sentry-sdk==2.30.*"),
        slow("sentry-2.78", "sentry-sdk==2.78.*"),
        slow("sentry-2.78-streaming", "sentry-sdk==2.78.*", trace_lifecycle="stream"),
        slow("sentry-latest-without-dedupe", "sentry-sdk", default_integrations=False),
        slow("sentry-without-tracing", traces_sample_rate=None),
        slow("ddtrace", "ddtrace", sdks=("ddtrace",)),
    ],
)
def shop(request, tmp_path_factory):
    """A project whose jobs have all ended."""
    requirements, sdks, options = request.param
    folder = tmp_path_factory.mktemp("telemetry")
    with (
        RedisServer(folder) as redis,
        Project(folder, redis.url, module_name="traced_shop") as project,
        telemetry.environment(folder, sdks) as env,
    ):
        rt = project.write().rt
        project.write(SHOP)
        env |= {"PYTHONPATH": python_path(*requirements), "OPTIONS": json.dumps(options)}
        project.beat(env=env, wait=False)
        worker = project.worker(env=env, concurrency=1)

        def count(state, *routines):
            return sum(job.routine in routines for job in rt.jobs.list(state=state, limit=1000))

        flows = [f"flow-{agent}" for agent in AGENTS]
        wait_until(lambda: count("succeeded", *flows) + count("failed", *flows) == len(flows))
        wait_until(lambda: count("partial", "system-each", "system-packed") == 2)
        wait_until(lambda: count("succeeded", "system-often") == 3 and count("failed", "backlog:blocked"))
        wait_until(lambda: rt.backlogs.get("items").dead == 2 and not rt.backlogs.get("items").waiting)
        worker.terminate()
        project.sdks, project.observer = sdks, rt
        project.tracers = () if "traces_sample_rate" in options else sdks
        yield project


def job_spans(shop, sdk, routine):
    """ddtrace gives the routine's name to the beat's sending too."""
    return [span for span in shop.records(sdk=sdk, name=routine) if "job" in span["tags"]]


def test_each_attempt_is_a_span_named_for_its_routine_and_only_a_final_error_fails_it(shop):
    attempts = {
        "fine": [False],
        "flaky": [False, False],
        "limited": [False, False],
        "failing": [False, True],
        "permanent": [True],
    }
    if not shop.tracers:
        assert shop.records(what="span") == []
    for sdk in shop.tracers:
        for routine, agent in JOBS:
            job = shop.observer.jobs.list(routine=routine, agent=agent).items[0]
            spans = [s for s in shop.records(sdk=sdk, name=routine) if s["tags"].get("agent") == agent]
            seen = sorted((span["tags"]["attempt"], span["tags"]["job"], span["failed"]) for span in spans)
            wanted = [(str(number), job.id, failed) for number, failed in enumerate(attempts[agent], 1)]
            assert seen == wanted, (sdk, routine, agent)
        assert len(job_spans(shop, sdk, "system-often")) == 3
        assert any(span["failed"] for span in shop.records(sdk=sdk, name="backlog:items"))


def test_a_job_runs_in_its_spans_trace_and_slots_share_none(shop):
    for sdk in shop.tracers:
        traces = {span["tags"]["job"]: span["trace"] for span in job_spans(shop, sdk, "system-often")}
        assert {job: shop.records(what="ran", job=job)[0]["ids"][sdk] for job in traces} == traces
        assert len(set(traces.values())) == 3


def test_what_fails_for_good_is_one_event_and_a_retry_is_none(shop):
    events = Counter((e["name"], e["tags"].get("agent"), *e["errors"]) for e in shop.records(what="event"))

    wanted = [
        *((routine, agent, ERRORS[agent]) for routine, agent in JOBS if agent in ERRORS),
        *(("backlog:items", None, error) for error in ERRORS.values()),
        ("backlog:blocked", None, "ZeroDivisionError"),
    ]
    assert events == Counter(wanted if "sentry" in shop.sdks else [])


def test_no_integration_failed(shop):
    assert "An integration failed" not in shop.processes[1].logs()


@pytest.mark.slow
@pytest.mark.parametrize("victim", ["worker", "pool process"])
def test_a_beat_reports_a_job_that_was_killed_on_its_last_attempt(project, victim):
    source = """
    if os.environ.get("SDKS"):
        import telemetry
        telemetry.start(record)

    @rt.step("hang")
    def hang(job, items):
        record(what="ran", attempt=job.attempt, pid=os.getpid())
        time.sleep(600)
    """
    project.write(source, routines_lease=2)
    with telemetry.environment(project.folder, ["sentry"]) as env:
        rt = project.rt
        rt.agents.save("ada")
        rt.flows.save("news", agent="ada", steps=["hang"], attempts=2)
        id = rt.flows.run("news")
        project.beat(env=env)
        worker = project.worker(env=env, concurrency=1)
        for attempt in (1, 2):
            (run,) = project.wait_for_records(what="ran", attempt=attempt)
            if victim == "worker":
                worker.restart()
            else:
                os.kill(run["pid"], signal.SIGKILL)
        (event,) = project.wait_for_records(what="event", name="flow-news")

    assert event["errors"] == ["WorkerLostError"]
    assert event["tags"] == {"routine": "flow-news", "agent": "ada", "job": id, "attempt": "2"}
