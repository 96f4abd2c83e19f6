"""The liveness probe, against real beats and workers."""

import signal
import subprocess
import sys
import time

import pytest

from tests.harness import clean_environment, wait_until

HANG = """
from celery import signals
from routines_beat.dispatcher import Dispatcher

def hang(**_):
    while os.path.exists("hang"):
        record(hangs=os.getpid())
        time.sleep(0.1)

signals.task_received.connect(hang)  # Its receivers run in a worker's event loop.
turn = Dispatcher.turn
Dispatcher.turn = lambda self: hang() or turn(self)
"""
LONG_TASK = """
@app.task(name="long")
def long():
    record()
    while os.path.exists("busy"):
        time.sleep(0.1)
"""


def probe(*args, flags=(), env=None):
    command = [sys.executable, *flags, "-m", "routines.probe", *map(str, args)]
    return subprocess.run(command, env=clean_environment(env), capture_output=True, text=True, timeout=60)


def wait_for_exit_code(file, code):
    wait_until(lambda: probe(file, "--max-age", 1).returncode == code, what=f"{file.name} to give {code}")


def wait_until_outlived(files, seconds):
    """Return once each file has been touched that long from now."""
    later = time.time() + seconds
    wait_until(lambda: all(file.exists() and file.stat().st_mtime > later for file in files))


def start(project, pool):
    files = [project.folder / name for name in ("beat.alive", "worker.alive")]
    beat = project.beat(env={"ROUTINES_LIVENESS_FILE": files[0]}, wait=False)
    worker = project.worker(env={"ROUTINES_LIVENESS_FILE": files[1]}, pool=pool, concurrency=1, wait=False)
    return files, beat, worker


def test_it_imports_neither_celery_nor_redis(tmp_path):
    (file := tmp_path / "alive").touch()
    done = probe(flags=["-X", "importtime"], env={"ROUTINES_LIVENESS_FILE": file})
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert (done.returncode, done.stdout) == (0, "Alive.\n")
    assert "routines" in imported
    assert not imported & {"celery", "kombu", "redis", "click", "routines.api"}


@pytest.mark.parametrize(
    ("args", "code", "message"),
    [
        ([], 2, "set ROUTINES_LIVENESS_FILE"),
        (["missing"], 1, "It has not started"),
        (["missing", "--max-age", "nan"], 2, "must be above 0"),
    ],
)
def test_what_it_says_when_it_cannot_tell(args, code, message):
    done = probe(*args)
    assert (done.returncode, message in done.stderr) == (code, True)


def test_it_fails_for_what_a_restart_would_mend(project, deploy):
    rt = deploy(HANG, routines_lease=1)  # Named, so that the beat does not wait for a frozen worker.
    files, beat, worker = start(project, "prefork")
    worker.wait_ready()
    for file, process in zip(files, (beat, worker), strict=True):
        wait_for_exit_code(file, 0)
        process.freeze()
    for file, process in zip(files, (beat, worker), strict=True):
        wait_for_exit_code(file, 1)
        process.thaw()
        wait_for_exit_code(file, 0)

    (project.folder / "hang").touch()
    rt.app.send_task("shop.report")
    for file in files:
        wait_for_exit_code(file, 1)
    (project.folder / "hang").unlink()
    for file in files:
        wait_for_exit_code(file, 0)


@pytest.mark.parametrize(
    "pool", ["solo", *(pytest.param(p, marks=pytest.mark.slow) for p in ("prefork", "threads", "gevent"))]
)
def test_it_passes_through_a_long_job_and_while_redis_is_away(own_redis, project, deploy, pool):
    rt = deploy(
        LONG_TASK,
        routines_socket_timeout=1,
    )
    files, _, worker = start(project, pool)
    worker.wait_ready()
    (project.folder / "busy").touch()
    rt.app.send_task("long")
    project.wait_for_records()
    wait_until_outlived(files, 1.5)  # The lease is a second.
    (project.folder / "busy").unlink()
    own_redis.kill()
    wait_until_outlived(files, 2)


@pytest.mark.slow
def test_it_passes_while_redis_is_silent_or_was_never_there(own_redis, project, deploy):
    deploy(routines_socket_timeout=1)
    own_redis.kill()
    files, _, worker = start(project, "prefork")
    wait_until(lambda: all(file.exists() for file in files))
    wait_until_outlived(files, 3)
    own_redis.start()
    worker.wait_ready()
    own_redis.freeze()
    wait_until_outlived(files, 15)


@pytest.mark.slow
def test_it_passes_while_a_worker_waits_for_its_job_to_stop(project, deploy):
    rt = deploy(LONG_TASK)
    files, _, worker = start(project, "prefork")
    (project.folder / "busy").touch()
    rt.app.send_task("long")
    project.wait_for_records()
    worker.send_signal(signal.SIGTERM)
    wait_until_outlived(files, 3)
    (project.folder / "busy").unlink()
    assert worker.wait() == 0


@pytest.mark.slow
def test_a_file_that_cannot_be_written_stops_no_work(project, deploy):
    rt = deploy(routines_liveness_file="no/such/folder")
    rt.flows.save("news", every=0.2, steps=["make"])
    for process in project.start(pool="solo"):
        process.wait_for_match("The liveness file cannot be written")
    wait_until(lambda: rt.jobs.list(state="succeeded").total)
