"""Fixtures for real servers and processes, and the settings that keep runs repeatable."""

import gc
import os

import pytest
from hypothesis import HealthCheck, settings

from tests.harness import Process, clean_environment
from tests.harness.nodes import BrokerNode, NodeProject

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=[HealthCheck.too_slow]
)
settings.load_profile("seeded")

# Apps imported into this process must not find a real deployment either.
for name in os.environ.keys() - clean_environment().keys():
    del os.environ[name]


def pytest_collection_modifyitems(items):
    # Some folders' tests mostly wait and others compute, so mixing them keeps the cores busy.
    items.sort(key=lambda item: (item.path.name, item.path))


def pytest_collection_finish():
    gc.freeze()  # Otherwise each full garbage collection goes through every test module.


@pytest.fixture(scope="session")
def shared_redis(tmp_path_factory):
    """The server behind `redis_server`, not flushed."""
    with BrokerNode(tmp_path_factory.mktemp("redis")) as server:
        yield server


@pytest.fixture
def redis_server(shared_redis):
    """An empty Redis that this process's tests share. Do not stop or reconfigure it."""
    shared_redis.client.flushall()
    return shared_redis


@pytest.fixture
def own_redis(tmp_path):
    """A Redis to kill, freeze and reconfigure. `project` uses it in a test that asks for both."""
    with BrokerNode(tmp_path) as server:
        yield server


@pytest.fixture
def project(request, tmp_path):
    server = request.getfixturevalue("own_redis" if "own_redis" in request.fixturenames else "redis_server")
    with NodeProject(tmp_path, server.url) as project:
        yield project


@pytest.fixture(scope="module")
def module_project(tmp_path_factory):
    """A project on a Redis of its own, for a module whose tests share a beat and a worker."""
    folder = tmp_path_factory.mktemp("project")
    with BrokerNode(folder) as server, NodeProject(folder, server.url, module_name="shared_shop") as project:
        yield project


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item, call):
    report = yield
    if report.failed:
        logs = {process.log_path for process in Process.live}
        if folder := getattr(item, "funcargs", {}).get("tmp_path"):
            logs.update(folder.glob("*.log"))
        for path in sorted(logs):
            lines = path.read_text(errors="replace").splitlines()[-60:]
            report.sections.append((f"end of {path}", "\n".join(lines)))
    return report
