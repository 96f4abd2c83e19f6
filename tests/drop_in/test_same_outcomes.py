"""Under stock beat and under this one, the tasks of guide_app.py do the same."""

from collections import Counter
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from datetime import UTC, datetime

import pytest

from tests.drop_in.guide_run import started
from tests.harness import RabbitMQServer, wait_until
from tests.harness.packages import python_path


@dataclass
class Versions:
    """An empty version is the pinned one. With `sentry=None` there is no Sentry."""

    celery: str = ""
    sentry: str | None = ""
    tracer: str | None = "otel"
    broker: str = "redis"

    @property
    def sdks(self):
        return [sdk for sdk in (self.sentry is not None and "sentry", self.tracer) if sdk]

    @property
    def requirements(self):
        wanted = [
            self.celery and f"celery[redis]=={self.celery}.* kombu=={self.celery}.*",
            self.sentry and ("sentry-sdk" if self.sentry == "latest" else f"sentry-sdk=={self.sentry}.*"),
            self.tracer == "ddtrace" and "ddtrace",
        ]
        return [requirement for requirement in wanted if requirement]

    def __str__(self):
        return "-".join(f"{value}" for value in vars(self).values() if value)


MATRIX = [
    Versions("5.5", "1.45", "otel", "redis"),
    Versions("5.5", "2.78", "ddtrace", "rabbitmq"),
    Versions("5.6", "2.30", "otel", "rabbitmq"),
    Versions("5.6", None, None, "redis"),
    Versions("5.7", None, "ddtrace", "redis"),
    Versions("5.7", "latest", "otel", "rabbitmq"),
    Versions("5.7", None, None, "redis"),
]


@pytest.fixture(
    scope="module", params=[Versions(), *(pytest.param(v, marks=pytest.mark.slow) for v in MATRIX)], ids=str
)
def versions(request):
    return request.param


@pytest.fixture(scope="module")
def runs(versions, tmp_path_factory):
    """Stock beat's run and ours, both over."""
    with ExitStack() as stack:
        broker_url = None
        if versions.broker == "rabbitmq":
            if not RabbitMQServer.program:
                pytest.skip("rabbitmq-server is not installed")
            broker_url = stack.enter_context(RabbitMQServer(tmp_path_factory.mktemp("rabbit"))).url
        env = {
            "PYTHONPATH": python_path(*versions.requirements),
            "KILLS": "yes" if versions in MATRIX else "",
            "NOW": datetime.now(UTC).isoformat(),
        }
        common = {"sdks": versions.sdks, "broker_url": broker_url, "env": env}
        stock, ours = (
            stack.enter_context(started(tmp_path_factory.mktemp(name), is_ours=name == "ours", **common))
            for name in ("stock", "ours")
        )
        stock.go()
        ours.go()
        with suppress(AssertionError):  # The tests say what is missing.
            wait_until(lambda: not (stock.unfinished() or ours.unfinished()), 40, interval=0.2)
            wait_until(lambda: not misrecorded(ours), 20, interval=0.2)
        stock.worker.terminate()
        ours.worker.terminate()
        yield stock, ours


def misrecorded(run):
    states = {name: [job.state for job in run.rt.jobs.list(routine=f"beat-{name}")] for name in run.cases}
    wanted = {name: case["job"] for name, case in run.cases.items() if case["job"]}
    return {name: states[name] for name in wanted if states[name] != [wanted[name]]}


def test_every_case_ran_on_the_versions_named(runs, versions):
    for run in runs:
        assert run.unfinished() == []
        assert run.versions["celery"].startswith(versions.celery)
        assert run.versions["sentry-sdk"].startswith((versions.sentry or "").removesuffix("latest"))


def test_the_tasks_did_the_same(runs):
    stock, ours = (run.outcomes() for run in runs)

    report = [
        f"{name}: {side} {line}"
        for name in stock
        for side, one, other in [("stock", stock[name], ours[name]), ("ours ", ours[name], stock[name])]
        for line in Counter(one) - Counter(other)
    ]
    assert not report, "\n".join(report)


def test_every_kind_of_observation_was_made(runs, versions):
    seen = {(row["what"], row.get("sdk")) for row in runs[0].project.records()}

    assert not any("Signal handler" in run.worker.logs() for run in runs)
    assert {(what, None) for what in ("run", "end", "signal", "handler", "errback", "trace")} <= seen
    assert {("span", sdk) for sdk in versions.sdks} <= seen
    assert ({("event", None), ("check-in", None)} <= seen) == ("sentry" in versions.sdks)


def test_each_entry_has_one_job_that_says_how_it_ended(runs):
    assert misrecorded(runs[1]) == {}
