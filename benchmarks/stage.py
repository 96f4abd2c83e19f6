"""A fresh Redis with one contender's processes on it."""

import json
import subprocess
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path

import psutil
import redis

from routines.store.lua_source import lua_source
from tests.harness import Process, RedisServer, clean_environment, free_port, wait_until

OURS, REDBEAT, DJANGO, STOCK = "celery-routines", "RedBeat", "django-celery-beat", "Celery alone"
TASKIQ, DRAMATIQ = "taskiq", "Dramatiq"
DOCKET, PROCRASTINATE, DBOS = "docket", "procrastinate", "DBOS"
_MODULES = {
    DOCKET: "docket_peer",
    PROCRASTINATE: "procrastinate_peer",
    DBOS: "dbos_peer",
    OURS: "ours",
    REDBEAT: "redbeat_peer",
    DJANGO: "django_peer",
    STOCK: "stock_peer",
    TASKIQ: "taskiq_peer",
    DRAMATIQ: "dramatiq_peer",
}
_ROOT = Path(__file__).parent.parent
_SCRIPTS = {lua_source(path.stem).sha: path.stem for path in (_ROOT / "routines/store/lua").glob("*.lua")}


class Stage(ExitStack):
    # The longest time for which any command or script of this project has held Redis, and which it was.
    slowest = (0.0, "")

    def __init__(self, contender, round_trip=0, **env):
        super().__init__()
        self.contender = contender
        self.module = f"benchmarks.apps.{_MODULES[contender]}"
        self.env = {"PYTHONPATH": _ROOT, **env}
        self._round_trip = round_trip
        self._roles = {}

    def __enter__(self):
        super().__enter__()
        self.folder = Path(self.enter_context(tempfile.TemporaryDirectory()))
        options = ("--appendonly", "no", "--slowlog-log-slower-than", 1000, "--slowlog-max-len", 100_000)
        server = self.enter_context(RedisServer(self.folder, *options))
        self.env["BENCHMARK_REDIS"] = url = server.url.removesuffix("/0")
        self.redis = server.client
        self.results, self.notes = (redis.Redis.from_url(f"{url}/{database}") for database in (1, 2))
        if self._round_trip:
            port = free_port()
            proxy = [sys.executable, "-m", "benchmarks.proxy", port, server.port, self._round_trip]
            self.start(proxy, "the proxy is ready")
            self.env["BENCHMARK_REDIS"] = f"redis://127.0.0.1:{port}"
        self.callback(self._read_slow_log)
        return self

    def call(self, function, *arguments):
        return json.loads(self.run(*self._call_command(function, arguments)).splitlines()[-1])

    def run(self, *command, codes=(0,)):
        done = subprocess.run(command, cwd=self.folder, env=clean_environment(self.env), capture_output=True)
        assert done.returncode in codes, f"{command} failed: {done.stderr.decode()}"
        return done.stdout

    def start_call(self, function, *arguments):
        return self.start(self._call_command(function, arguments))

    def start(self, command, ready_log=None):
        return self.enter_context(Process(command, self.folder, env=self.env, ready_log=ready_log))

    def start_module(self, *arguments, role, ready_log=None):
        self._roles[role] = self.start([sys.executable, "-m", *arguments], ready_log)
        return self._roles[role]

    def beat(self):
        return self._celery("beat")

    def ticking_beat(self):
        """On an empty Redis a beat first waits for word of a loss of data, which is no part of the work."""
        self.beat()
        wait_until(lambda: self.redis.exists("routines:{celery}:beats"), 60)

    def worker(self, concurrency=2):
        quiet = ("--without-mingle", "--without-gossip", "--without-heartbeat")
        return self._celery("worker", "-c", concurrency, *quiet, ready_log="the worker is ready")

    def moment(self, name):
        """Return when a process noted "beat_init" or "worker_ready"."""
        return float(wait_until(lambda: self.notes.get(name), 600, interval=0.01))

    def memory(self):
        return self.redis.info("memory")["used_memory"]

    def cpu(self):
        """Return the seconds of CPU that Redis, the beat and the worker with its children have used."""
        info = self.redis.info("cpu")
        used = {"Redis": info["used_cpu_user"] + info["used_cpu_sys"]}
        for role, started in self._roles.items():
            parent = psutil.Process(started.pid)
            used[role] = sum(sum(each.cpu_times()[:2]) for each in (parent, *parent.children()))
        return used

    def cpu_per_job(self, before, jobs):
        """Return figures of the CPU used since `before`: in all, and for this project by process."""
        used = {role: (seconds - before[role]) / jobs * 1e6 for role, seconds in self.cpu().items()}
        parts = {f"µs of CPU a job, {role}": each for role, each in used.items() if self.contender == OURS}
        return {"µs of CPU a job": sum(used.values()), **parts}

    def jobs_done(self):
        return int(self.notes.get("jobs") or 0)

    def spans(self):
        """Return when each of the jobs in `apps/tally.py` began and ended."""
        return [span for batch in self.notes.lrange("spans", 0, -1) for span in json.loads(batch)]

    def _call_command(self, function, arguments):
        return [sys.executable, "-m", "benchmarks.apps", self.module, function, json.dumps(arguments)]

    def _celery(self, role, *options, ready_log=None):
        arguments = ("celery", "-A", self.module, role, "--loglevel", "WARNING", *options)
        return self.start_module(*arguments, role=role, ready_log=ready_log)

    def _read_slow_log(self):
        if self.contender == OURS:
            for entry in self.redis.slowlog_get(100_000):
                command = entry["command"]
                text = command if isinstance(command, str) else command.decode(errors="replace")
                name, subject, *_ = *text.split(" ", 2), ""
                what = f"{_SCRIPTS[subject]}.lua" if subject in _SCRIPTS else name
                Stage.slowest = max(Stage.slowest, (entry["duration"] / 1000, what))
