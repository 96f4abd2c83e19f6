"""How long operators wait for the CLI, the HTTP API and the dashboard."""

import re
import statistics
import sys
import time
from contextlib import contextmanager, suppress

import httpx

from tests.harness import free_port, wait_until

from .stage import Stage

_TOKEN = "benchmark-token-of-some-length"
_COMMANDS = ["list", "list 4242", "show tenant-4242", "why tenant-4242", "health", "jobs list"]
_PATHS = [
    *("/api/routines", "/api/routines?search=4242", "/api/routines/tenant-4242", "/api/jobs", "/api/health"),
    *("/", "/routines", "/routines?search=4242", "/routines/tenant-4242", "/jobs", "/metrics"),
]
_SCHEDULE = "/routines/system-digest"
_TENANT_PATHS = [
    *("/", "/routines", "/agents", "/agents?search=4242", "/agents?status=failing"),
    *("/agents/agent-1", "/agents/agent-0-failing", "/jobs", "/jobs?state=failed", "/workers"),
    *("/missing?agent=agent-0-failing", "/missing?routine=system-digest"),
]
_JOB_ID = re.compile(r"[0-9a-f-]{36}")


def faces(contender, routines):
    with Stage(contender, ROUTINES_WEB_TOKEN=_TOKEN, ROUTINES_KEEP_JOBS=routines * 20) as stage:
        assert stage.call("add_history", routines, 10) >= routines * 9
        cli = [sys.executable, "-m", "routines", "-A", stage.module]

        def run(command):
            stage.run(*cli, *command.split(), codes=(0, 1) if command.startswith(("health", "why")) else (0,))

        figures = {f"ms, routines {command}": _median_ms(run, command, 3) for command in _COMMANDS}
        with _web(stage) as web:
            return figures | _time_pages(web, _PATHS)


def tenants(contender, agents):
    """Ten slots of a per-agent schedule, each of which has failed for one agent in a hundred."""
    with Stage(contender, ROUTINES_WEB_TOKEN=_TOKEN, ROUTINES_KEEP_JOBS=agents * 20) as stage:
        stage.module = "benchmarks.apps.digesting"
        stage.call("add_agents", agents)
        stage.ticking_beat()
        stage.worker()
        fan_out = stage.call("run_slots", 10)
        with _web(stage) as web:
            figures = _time_pages(web, [*_TENANT_PATHS, f"/jobs/{fan_out}"])
            began = time.perf_counter()
            wait_until(lambda: "All agents" in web.get(_SCHEDULE).text, 600, interval=0.1)
            figures["ms, until the picture of slots is first drawn"] = (time.perf_counter() - began) * 1000
            return figures | _time_pages(web, [_SCHEDULE])


@contextmanager
def _web(stage):
    port = free_port()
    stage.start([sys.executable, "-m", "routines", "-A", stage.module, "web", "--port", port])
    headers = {"Authorization": f"Bearer {_TOKEN}"}
    with httpx.Client(base_url=f"http://127.0.0.1:{port}", headers=headers, timeout=60) as web:

        def is_up():
            with suppress(httpx.TransportError):
                return web.get("/api/routines")

        wait_until(is_up)
        yield web


def _time_pages(web, paths):
    def get(path):
        assert web.get(path).status_code in (200, 503 if "health" in path else 200), path

    return {f"ms, GET {_JOB_ID.sub('ID', path)}": _median_ms(get, path, 9) for path in paths}


def _median_ms(action, argument, times):
    durations = []
    for _ in range(times):
        began = time.perf_counter()
        action(argument)
        durations.append((time.perf_counter() - began) * 1000)
    return statistics.median(durations)
