"""How long operators wait for the CLI, the HTTP API and the dashboard."""

import statistics
import sys
import time
from contextlib import suppress

import httpx

from tests.harness import free_port, wait_until

from .stage import Stage

_TOKEN = "benchmark-token-of-some-length"
_COMMANDS = ["list", "list 4242", "show tenant-4242", "why tenant-4242", "health", "jobs list"]
_PATHS = [
    *("/api/routines", "/api/routines?search=4242", "/api/routines/tenant-4242", "/api/jobs", "/api/health"),
    *("/", "/routines", "/routines?search=4242", "/routines/tenant-4242", "/jobs", "/metrics"),
]


def faces(contender, routines):
    with Stage(contender, ROUTINES_WEB_TOKEN=_TOKEN, ROUTINES_KEEP_JOBS=routines * 20) as stage:
        assert stage.call("add_history", routines, 10) >= routines * 9
        cli = [sys.executable, "-m", "routines", "-A", stage.module]

        def run(command):
            stage.run(*cli, *command.split(), codes=(0, 1) if command.startswith(("health", "why")) else (0,))

        figures = {f"ms, routines {command}": _median_ms(run, command, 3) for command in _COMMANDS}
        port = free_port()
        stage.start([*cli, "web", "--port", port])
        with httpx.Client(
            base_url=f"http://127.0.0.1:{port}", headers={"Authorization": f"Bearer {_TOKEN}"}
        ) as web:

            def get(path):
                assert web.get(path).status_code in (200, 503 if "health" in path else 200), path

            def is_up():
                with suppress(httpx.TransportError):
                    return web.get("/api/routines")

            wait_until(is_up)
            return figures | {f"ms, GET {path}": _median_ms(get, path, 9) for path in _PATHS}


def _median_ms(action, argument, times):
    durations = []
    for _ in range(times):
        began = time.perf_counter()
        action(argument)
        durations.append((time.perf_counter() - began) * 1000)
    return statistics.median(durations)
