"""How long operators wait for the CLI, the HTTP API and the dashboard."""

import statistics
import sys
import time
from contextlib import contextmanager, suppress

import httpx

from tests.harness import free_port, wait_until

from .stage import Stage

_TOKEN = "benchmark-token-of-some-length"
_COMMANDS = ["list", "list 4242", "show tenant-4242", "why tenant-4242", "health", "jobs list"]
_ROUTINE_SEARCHES = ["4242", "tenant", "noop", "nothing-has-this"]
_AGENT_SEARCHES = ["4242", "agent", "customer", "free", "nothing-has-this"]
_COMMON_PAGES = [
    "/",
    "/routines",
    "/jobs",
    "/missing",
    "/missing?routines=all",
    "/retry-failures",
    "/workers",
    "/changes",
]
_PATHS = [
    *("/api/routines", "/api/routines?search=4242", "/api/routines/tenant-4242", "/api/jobs", "/api/health"),
    *("/metrics", *_COMMON_PAGES, "/routines/tenant-4242", "/routines/tenant-4242/edit", "/new/routine"),
    *("/routines?status=active", "/routines?status=paused", "/routines?kind=flow", "/routines?kind=system"),
    "/routines?order=id",
    *(f"/routines?search={words}" for words in _ROUTINE_SEARCHES),
    *("/jobs?state=cancelled", "/jobs?routine=tenant-4242", "/jobs?since=2000-01-01T00:00Z"),
]
_TENANT_PATHS = [
    *(*_COMMON_PAGES, "/backlogs", "/backlogs/items", "/sources", "/sources/reports", "/new/flow"),
    *(f"/jobs?state={state}" for state in ("failed", "open", "unfinished")),
    *(
        "/agents",
        "/agents?status=failing",
        "/agents?status=active",
        "/agents?status=paused",
        "/agents?status=inactive",
    ),
    *("/backlogs/items/waiting", "/workers/demand", "/workers/turn", "/routines/system-fails-1/failing"),
    "/skipped?since=2000-01-01T00:00Z",
    *(f"/agents?search={words}" for words in _AGENT_SEARCHES),
    *("/agents/agent-0", "/agents/agent-99", "/jobs?agent=agent-0", "/missing?agent=agent-0"),
]
_CROWDED_PATHS = ["/", "/workers", "/workers/turn", "/workers/limit", "/agents/agent-99", "/metrics"]
_SCHEDULE_PATHS = [
    *("/jobs/{job}", "/jobs/{job}?state=failed", "/jobs?routine={id}", "/jobs?routine={id}&state=open"),
    *("/missing?routine={id}", "/retry-failures?routine={id}"),
]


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
    """Ten slots of per-agent schedules that fail for none, some or all, and one slot that still runs."""
    with Stage(contender, ROUTINES_WEB_TOKEN=_TOKEN, ROUTINES_KEEP_JOBS=agents * 20) as stage:
        stage.module = "benchmarks.apps.digesting"
        stage.call("add_agents", agents)
        stage.ticking_beat()
        stage.worker()
        fan_outs = stage.call("run_slots")
        with _web(stage) as web:
            figures = _time_pages(web, _TENANT_PATHS)
            for name, job in fan_outs.items():
                figures |= _time_schedule(web, f"system-{name}", job)
            stage.call("enqueue_for_each", agents)
            crowded = _time_pages(web, _CROWDED_PATHS)
            return figures | {f"{name}, with jobs of every agent waiting": ms for name, ms in crowded.items()}


def _time_schedule(web, id, job):
    figures = _time_pages(web, [path.format(id=id, job=job) for path in _SCHEDULE_PATHS])
    began = time.perf_counter()
    wait_until(lambda: "All agents" in web.get(f"/routines/{id}").text, 600, interval=0.25)
    figures[f"ms, until the picture of {id} is first drawn"] = (time.perf_counter() - began) * 1000
    figures |= _time_pages(web, [f"/routines/{id}"])
    return {name.replace(job, f"(of {id})"): figure for name, figure in figures.items()}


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

    return {f"ms, GET {path}": _median_ms(get, path, 5) for path in paths}


def _median_ms(action, argument, times):
    durations = []
    for _ in range(times):
        began = time.perf_counter()
        action(argument)
        durations.append((time.perf_counter() - began) * 1000)
    return statistics.median(durations)
