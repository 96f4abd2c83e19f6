import json
import signal
import textwrap

import psutil
import pytest

from tests.harness import wait_until
from tests.harness.archives import sql
from tests.harness.up import ROUTINES, Up

APP_WITHOUT_A_BROKER = """
    from celery import Celery
    from routines import Routines

    app = Celery("shop")
    rt = Routines(app)

    @rt.system("tick", every="1s")
    def tick(job):
        print("tick ran")
"""


def descendants(process):
    return psutil.Process(process.pid).children(recursive=True)


def child_running(up, word):
    return next(child for child in psutil.Process(up.pid).children() if word in " ".join(child.cmdline()))


def wait_until_gone(processes):
    def is_gone(process):
        try:
            return process.status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True

    wait_until(lambda: all(map(is_gone, processes)), what=f"the end of {processes}")


@pytest.mark.slow
def test_the_demo_runs_stops_and_carries_on(tmp_path):
    with Up(tmp_path, "--demo", "--no-web") as up:
        up.wait_for_demo_runs()
        assert "dormant" not in up.logs()
        up.wait_for_match(r"system-digest +dee +failed .*the mailbox is full", 60)
        assert "dee" in up.cli("missing", "system-digest").stdout
        assert "flow-news" in up.cli("list").stdout
        assert (tmp_path / ".routines").stat().st_mode & 0o077 == 0
        assert not child_running(up, "-server").net_connections("inet")
        archive = f"sqlite:///{tmp_path}/.routines/archive.db"
        wait_until(lambda: ("flow-news",) in sql(archive, "SELECT routine FROM routines_jobs"))
        assert up.cli("pause", "system-digest").returncode == 0

        processes = descendants(up)
        up.signal_group(signal.SIGINT)
        assert up.wait(60) == 0
        wait_until_gone(processes)
        assert "Traceback" not in up.logs()

        up.start().wait_for_match(r"flow-news +ada +succeeded", 60)
        assert "paused" in up.cli("list").stdout
        assert up.terminate(60) == 0
    saved = [
        json.loads(line)["id"] for line in (tmp_path / ".routines/demo/news.jsonl").read_text().splitlines()
    ]
    assert len(saved) == len(set(saved)) > 1


def test_a_users_app_gets_the_private_redis_and_no_process_outlives_a_killed_supervisor(tmp_path):
    (tmp_path / "shop.py").write_text(textwrap.dedent(APP_WITHOUT_A_BROKER))
    with Up(tmp_path, "--no-web", "--concurrency", "1", program=[*ROUTINES, "-A", "shop"]) as up:
        up.wait_for_log("tick ran", timeout=60)
        assert "system-tick" in up.cli("list").stdout

        runs = up.logs().count("tick ran")
        child_running(up, " beat ").kill()
        up.wait_for_log("beat exited with status -9; starting it again")
        wait_until(lambda: up.logs().count("tick ran") > runs + 2, 60)

        processes = descendants(up)
        up.kill()
        wait_until_gone(processes)


def test_an_unreachable_redis_is_one_line(tmp_path):
    absent = tmp_path / "absent.sock"
    result = Up(tmp_path, env={"ROUTINES_URL": f"redis+socket://:hunter2@{absent}"}).cli("up")
    assert result.returncode != 0
    assert len(result.stderr.splitlines()) == 1
    assert absent.name in result.stderr
    assert "hunter2" not in result.stderr + result.stdout


@pytest.mark.parametrize(
    ("args", "env", "message"),
    [
        (["up"], {"PATH": "/nowhere"}, "neither redis-server nor valkey-server"),
        (["up"], {"ROUTINES_FLOWS": "bad.toml"}, "did you mean 'fetch'"),
        (["-A", "shop", "up", "--demo"], {}, "--demo"),
        (["list"], {}, "`routines up` is not running"),
    ],
)
def test_a_mistake_is_one_line(tmp_path, args, env, message):
    (tmp_path / "bad.toml").write_text('[[flows]]\nid = "news"\nsteps = [{use = "fech"}]\n')
    result = Up(tmp_path, env=env).cli(*args)
    assert result.returncode != 0
    [line] = result.stderr.splitlines()
    assert message in line
