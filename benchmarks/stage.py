"""A fresh Redis with one contender's processes on it."""

import json
import subprocess
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path

import redis

from routines.store.lua_source import lua_source
from tests.harness import Process, RedisServer, clean_environment, wait_until

OURS, REDBEAT, DJANGO, STOCK = "celery-routines", "RedBeat", "django-celery-beat", "Celery alone"
_MODULES = {OURS: "ours", REDBEAT: "redbeat_peer", DJANGO: "django_peer", STOCK: "stock_peer"}
_ROOT = Path(__file__).parent.parent
_SCRIPTS = {lua_source(path.stem).sha: path.stem for path in (_ROOT / "routines/store/lua").glob("*.lua")}


class Stage(ExitStack):
    # The longest time for which any command or script of this project has held Redis, and which it was.
    slowest = (0.0, "")

    def __init__(self, contender, **env):
        super().__init__()
        self.contender = contender
        self.module = f"benchmarks.apps.{_MODULES[contender]}"
        self.env = {"PYTHONPATH": _ROOT, **env}

    def __enter__(self):
        super().__enter__()
        self.folder = Path(self.enter_context(tempfile.TemporaryDirectory()))
        options = ("--appendonly", "no", "--slowlog-log-slower-than", 1000, "--slowlog-max-len", 100_000)
        server = self.enter_context(RedisServer(self.folder, *options))
        self.env["BENCHMARK_REDIS"] = url = server.url.removesuffix("/0")
        self.redis = server.client
        self.results, self.notes = (redis.Redis.from_url(f"{url}/{database}") for database in (1, 2))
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

    def beat(self):
        return self.start(self._celery("beat"))

    def worker(self, concurrency=2):
        quiet = ("--without-mingle", "--without-gossip", "--without-heartbeat")
        return self.start([*self._celery("worker"), "-c", concurrency, *quiet], "the worker is ready")

    def moment(self, name):
        """Return when a process noted "beat_init" or "worker_ready"."""
        return float(wait_until(lambda: self.notes.get(name), 600, interval=0.01))

    def memory(self):
        return self.redis.info("memory")["used_memory"]

    def _call_command(self, function, arguments):
        return [sys.executable, "-m", "benchmarks.apps", self.module, function, json.dumps(arguments)]

    def _celery(self, role):
        return [sys.executable, "-m", "celery", "-A", self.module, role, "--loglevel", "WARNING"]

    def _read_slow_log(self):
        if self.contender == OURS:
            for entry in self.redis.slowlog_get(100_000):
                command = entry["command"]
                text = command if isinstance(command, str) else command.decode(errors="replace")
                name, subject, *_ = *text.split(" ", 2), ""
                what = f"{_SCRIPTS[subject]}.lua" if subject in _SCRIPTS else name
                Stage.slowest = max(Stage.slowest, (entry["duration"] / 1000, what))
