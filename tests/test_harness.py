import signal
import subprocess
import sys

import psutil
import pytest
from pytest_celery import CeleryBrokerCluster, CeleryTestSetup, CeleryWorkerCluster

from tests.harness import Process, RedisServer, wait_until

PLAIN_APP = """
    from celery import Celery
    app = Celery("shop", broker={url!r})

    @app.task
    def greet():
        print("hello from {version}")
"""


def is_gone(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_local_processes_make_a_pytest_celery_setup(project, redis_server):
    project.write(PLAIN_APP.format(url=redis_server.url, version="v1"), prelude=False)
    worker = project.worker(start_method="fork")  # A spawned process might import the next version.
    brokers = CeleryBrokerCluster(redis_server)
    setup = CeleryTestSetup(CeleryWorkerCluster(worker), brokers, None, project.app)
    assert setup.ready()
    assert brokers.config()["host_urls"] == [project.app.conf.broker_url]

    project.write(PLAIN_APP.format(url=redis_server.url, version="v2"), prelude=False)
    project.module.greet.delay()
    setup.worker.assert_log_exists("hello from v1")


def test_a_deploy_forgets_the_old_tasks(project, redis_server):
    project.write(PLAIN_APP.format(url=redis_server.url, version="v1"), prelude=False)
    assert "shop.greet" in project.app.tasks
    project.write("from celery import Celery; app = Celery('shop')", prelude=False)
    assert "shop.greet" not in project.app.tasks


@pytest.mark.parametrize("unix_socket", [False, True])
def test_redis_restarts_with_or_without_its_data(tmp_path, unix_socket):
    with RedisServer(tmp_path, unix_socket=unix_socket) as server:
        server.client.set("kept", "yes")
        assert server.restart().client.get("kept") == "yes"
        assert server.restart(keep_data=False).client.get("kept") is None


def test_a_process_that_dies_before_it_is_ready_shows_its_log(tmp_path):
    with pytest.raises(AssertionError, match=r"exited with 3\nbroken"):
        Process(["sh", "-c", "echo broken; exit 3"], tmp_path, ready_log="ready").start()


def test_a_killed_harness_that_never_imported_pytest_leaves_no_process(tmp_path, pytestconfig):
    script = f"""
import os, sys
from tests.harness import Process
assert "pytest" not in sys.modules
print(Process(["sleep", "60"], {str(tmp_path)!r}).start().pid, flush=True)
os.kill(os.getpid(), 9)
"""
    harness = subprocess.run([sys.executable, "-c", script], cwd=pytestconfig.rootpath, capture_output=True)
    assert harness.returncode == -signal.SIGKILL, harness.stderr
    wait_until(lambda: is_gone(int(harness.stdout)))
