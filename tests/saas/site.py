"""A copy of examples/saas, with its servers and processes."""

import json
import shutil
import sqlite3
import sys
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

import httpx
import psycopg
from celery import Celery

from routines import Routines
from tests.harness import Beat, Process, RedisServer, Worker, free_port, wait_until
from tests.harness.sentry_server import SentryServer

EXAMPLE = Path(__file__).parents[2] / "examples/saas"
READ_TOKEN = "for-prometheus"
_SERVERS = {
    "runserver": ("manage.py runserver --noreload 127.0.0.1:{port}", "Quit the"),
    "gunicorn": ("-m gunicorn saas.wsgi --preload --workers 2 --bind 127.0.0.1:{port}", "Booting worker"),
    "uvicorn": ("-m uvicorn saas.asgi:application --host 127.0.0.1 --port {port}", "Uvicorn running"),
}
_FILL_DATABASE = """
from django.core.management import call_command
call_command("migrate")
call_command("loaddata", "tenants")
"""


@contextmanager
def deployed(folder, *, postgres=None, env=None):
    """Yield a `Site` whose database holds the example's tenants. None of its processes runs yet."""
    shutil.copytree(EXAMPLE, folder, dirs_exist_ok=True, ignore=shutil.ignore_patterns("db.sqlite3"))
    with RedisServer(folder) as redis, SentryServer() as sentry, ExitStack() as processes:
        site = Site(folder, redis, sentry, postgres, env or {}, processes)
        site.shell(_FILL_DATABASE)
        yield site


class Site:
    """`rt` sees the site's store from this process, which has none of the site's code."""

    def __init__(self, folder, redis, sentry, postgres, env, processes):
        self.folder, self.redis, self.sentry, self.postgres = folder, redis, sentry, postgres
        self._processes = processes
        self.url = None  # Of the web server that was started first.
        self.rt = Routines(Celery(broker=redis.url, set_as_current=False))
        self.env = {
            "DJANGO_SETTINGS_MODULE": "saas.settings",
            "SAAS_BROKER_URL": redis.url,
            "SAAS_POSTGRES_URL": postgres.url if postgres else "",
            "ROUTINES_WEB_READ_TOKEN": READ_TOKEN,
            "SAAS_PERIOD": 1,
            "SAAS_TRACE_FILE": folder / "spans.jsonl",
            "SENTRY_DSN": sentry.dsn,
            "no_proxy": "127.0.0.1",
            **env,
        }

    def beat(self, *args):
        """Like `worker` and `web`, it returns the process at once; `wait_ready()` waits for it."""
        return self._launch(Beat("saas", self.folder, *args, env=self.env))

    def worker(self, *args, **options):
        return self._launch(Worker("saas", self.folder, "-Q", "celery,mail", *args, env=self.env, **options))

    def web(self, server="runserver"):
        """Start a web server. The process has its `url`."""
        port = free_port()
        arguments, ready_log = _SERVERS[server]
        command = [sys.executable, *arguments.format(port=port).split()]
        process = Process(command, self.folder, label="web", env=self.env, ready_log=ready_log)
        process.url = f"http://127.0.0.1:{port}"
        self.url = self.url or process.url
        return self._launch(process)

    def manage(self, *args, code=0, env=None):
        """Run `manage.py ...`, and return what it printed."""
        return self._run("manage.py", *args, code=code, env=env)

    def shell(self, source):
        """Run Python in a new process, after `django.setup()`, and return what it printed."""
        return self.manage("shell", "--verbosity=0", "--command", source)

    def cli(self, *args):
        """Run `routines -A saas ...`, and return what it printed."""
        return self._run("-m", "routines", "-A", "saas", *args)

    def post(self, path, **form):
        return httpx.post(self.url + path, data=form, timeout=30, trust_env=False)

    def sql(self, statement):
        """Run one statement in the site's database, and return its rows."""
        if self.postgres:
            connection = psycopg.connect(self.postgres.url, autocommit=True)
        else:
            connection = sqlite3.connect(self.folder / "db.sqlite3", timeout=30, isolation_level=None)
        with closing(connection):
            cursor = connection.execute(statement)
            return cursor.fetchall() if cursor.description else []

    def spans(self, name):
        """OpenTelemetry's finished spans of this name."""
        whole_lines = self.env["SAAS_TRACE_FILE"].read_text().split("\n")[:-1]
        return [span for span in map(json.loads, whole_lines) if span["name"] == name]

    def wait_for_job(self, routine, state="succeeded", **filters):
        """Return the routine's latest job in this state."""
        __tracebackhide__ = True

        def found():
            return self.rt.jobs.list(routine=routine, state=state, **filters).items

        return wait_until(found, 60, what=f"a job of {routine} that is {state}")[0]

    def _run(self, *args, code=0, env=None):
        process = self._launch(Process([sys.executable, *args], self.folder, env=self.env | (env or {})))
        assert process.wait(90) == code, process.tail()
        return process.logs()

    def _launch(self, process):
        self._processes.callback(process.kill)
        return process.start(wait=False)
