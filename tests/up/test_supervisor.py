"""The supervisor with small shell children, and the folder that it holds."""

import signal
import sys

import pytest

from routines.dev import folder, private_redis, running_app
from routines.dev.child import Child
from routines.dev.supervisor import Supervisor
from routines.errors import Conflict
from tests.harness import Process, wait_until

SUPERVISE_A_STUBBORN_CHILD = """
from routines.dev.child import Child
from routines.dev.supervisor import Supervisor
with Supervisor(print) as supervisor:
    script = "trap 'echo no' TERM; echo ready; sleep 90 & wait; wait"
    supervisor.start(Child("stubborn", ["sh", "-c", script], print))
    supervisor.run_until(lambda: False)
"""


def test_a_child_that_keeps_dying_stops_the_rest():
    said = []
    steady = Child("steady", ["sleep", "60"], said.append)

    def supervise():
        with Supervisor(said.append) as supervisor:
            supervisor.start(steady)
            supervisor.start(Child("broken", ["sh", "-c", "echo oops; exit 3"], said.append, quiet=True))
            supervisor.run_until(lambda: False)

    with pytest.raises(Conflict, match="broken exited 3 times"):
        supervise()
    assert said.count("broken | oops") == 3
    assert steady.exit_code == -signal.SIGTERM


def test_the_rest_carry_on_without_a_child_that_is_not_essential():
    said = []
    steady = Child("steady", ["sleep", "60"], said.append)
    with Supervisor(said.append) as supervisor:
        supervisor.start(steady)
        supervisor.start(Child("web", ["false"], said.append, essential=False))
        supervisor.run_until(lambda: any("Carrying on" in line for line in said))
        assert steady.exit_code is None


def test_a_second_interrupt_does_not_wait(tmp_path):
    with Process([sys.executable, "-c", SUPERVISE_A_STUBBORN_CHILD], tmp_path, ready_log="ready") as process:
        process.send_signal(signal.SIGINT)
        process.wait_for_log("stubborn | no")
        process.send_signal(signal.SIGINT)
        assert process.wait(20) == 0  # the grace period is 30 s


def test_one_supervisor_holds_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(folder, "LOCK_WAIT_SECONDS", 0)
    assert running_app() is None
    with folder.hold_folder("shop"):
        with pytest.raises(Conflict, match="already running"), folder.hold_folder("other"):
            pass
        assert running_app() == "shop"
    assert running_app() is None


def test_the_socket_works_from_a_long_path_with_odd_characters(tmp_path, monkeypatch):
    awkward = tmp_path / ("my project? 100% #1 " + "é" * 60)
    awkward.mkdir()
    monkeypatch.chdir(awkward)
    with folder.hold_folder("shop"), private_redis.socket_path() as path:
        assert private_redis.private_redis_url() == f"redis+socket://{path.resolve()}"
        with Process(private_redis.server_command(path), tmp_path):
            wait_until(private_redis.is_ready)
            assert path.stat().st_mode & 0o077 == path.parent.stat().st_mode & 0o077 == 0
    assert not path.parent.exists()
