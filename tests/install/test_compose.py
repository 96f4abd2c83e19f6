"""docker-compose.yml without Docker: its commands and health checks run as local processes."""

import os
import re
import shutil
import subprocess
import sys
from contextlib import ExitStack
from functools import partial
from pathlib import Path

import httpx
import pytest
import tomli_w
import yaml

from tests.harness import PostgresServer, Process, clean_environment, free_port, wait_until
from tests.harness.archives import sql

COMPOSE = (Path(__file__).parents[2] / "docker-compose.yml").read_text()
TOKEN = "0123456789abcdef" * 3


def test_every_service_is_checked_confined_and_published_on_loopback_only():
    for name, service in yaml.safe_load(COMPOSE)["services"].items():
        assert service["healthcheck"]["test"], name
        assert service["cap_drop"] == ["ALL"], name
        assert all(port.startswith("127.0.0.1:") for port in service.get("ports", [])), name


def local_services(folder, ports):
    """The file's services, with this machine's addresses and paths in place of the containers'."""
    variables = {"ROUTINES_WEB_TOKEN": TOKEN, "ROUTINES_ALLOW_HOSTS": "127.0.0.1"}
    replacements = {
        "//redis:": "//127.0.0.1:",
        "@postgres:": "@127.0.0.1:",
        "0.0.0.0": "127.0.0.1",
        "/data": str(folder),
        "/etc/routines": str(folder),
        **{str(fixed): str(free) for fixed, free in ports.items()},
    }
    if not shutil.which("redis-server"):
        replacements |= {"redis-server": "valkey-server", "redis-cli": "valkey-cli"}
    text = re.sub(r"\$\{(\w+)[^}]*\}", lambda match: variables.get(match[1], ""), COMPOSE)
    text = re.sub("|".join(map(re.escape, replacements)), lambda match: replacements[match[0]], text)
    services = yaml.safe_load(text)["services"]
    services["redis"]["command"] += ["--bind", "127.0.0.1"]
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    for name, service in services.items():
        service["environment"] = {**service.get("environment", {}), "PATH": path}
        if "ROUTINES_LIVENESS_FILE" in service["environment"]:  # Each container has its own /tmp.
            service["environment"]["ROUTINES_LIVENESS_FILE"] = str(folder / f"{name}.alive")
    return services


def is_healthy(service, folder):
    _, *command = service["healthcheck"]["test"]
    env = clean_environment(service["environment"])
    return subprocess.run(command, cwd=folder, env=env, timeout=60).returncode == 0


@pytest.mark.slow
def test_the_services_become_healthy_and_run_a_flow(tmp_path):
    postgres = PostgresServer(tmp_path)  # In place of the image, which has a command of its own.
    ports = {fixed: free_port() for fixed in (6379, 8000, 5555)} | {5432: postgres.port}
    services = local_services(tmp_path, ports)
    flower, web = (f"http://127.0.0.1:{ports[fixed]}" for fixed in (5555, 8000))
    steps = [
        {"use": "fetch", "url": f"{flower.replace('//', f'//admin:{TOKEN}@')}/api/tasks", "items_at": "."},
        {"use": "save", "path": "tasks.jsonl"},
    ]
    flows = {"flows": [{"id": "probe", "every": "2s", "steps": steps}]}
    (tmp_path / "flows.toml").write_text(tomli_w.dumps(flows))

    with ExitStack() as stack:
        for name, service in services.items():
            command, env = service.get("command"), service["environment"]
            stack.enter_context(Process(command, tmp_path, label=name, env=env) if command else postgres)
            if name == "redis":
                wait_until(lambda: is_healthy(services["redis"], tmp_path))
                assert not is_healthy(services["beat-1"], tmp_path)

        # The flow saves Flower's list of tasks, which in time holds the flow's own jobs.
        saved = tmp_path / "tasks.jsonl"
        wait_until(lambda: saved.exists() and "flow-probe" in saved.read_text(), 90)
        for name, service in services.items():
            wait_until(partial(is_healthy, service, tmp_path), 60, what=f"{name} to be healthy")

        wait_until(lambda: ("flow-probe",) in sql(postgres.url, "SELECT routine FROM routines_jobs"))

        with httpx.Client(trust_env=False, timeout=30) as client:
            assert client.get(f"{flower}/api/tasks").status_code == 401
            assert client.get(f"{web}/api/routines").status_code == 401
            listed = client.get(f"{web}/api/routines", headers={"Authorization": f"Bearer {TOKEN}"})
            assert "flow-probe" in listed.text
