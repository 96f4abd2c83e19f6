"""A user's Celery project in a scratch folder."""

import json
import shutil
import subprocess
import sys
import textwrap
import types
from pathlib import Path

from celery import _state as celery_state
from kombu import pools

from .celery_processes import Beat, Worker
from .process import clean_environment
from .waiting import wait_until

PRELUDE = """\
import json, os, time
from celery import Celery
from routines import *

app = Celery({module!r}, broker={broker_url!r})
app.conf.update({conf!r})
rt = Routines(app)

def record(**fields):
    with open({records_path!r}, "ab", buffering=0) as file:
        file.write(json.dumps(fields, default=str).encode() + b"\\n")

"""


class Project:
    """One module, its processes and what they recorded.

    The module starts as the bare prelude: `app`, `rt`, `record(**fields)`, the names that
    `routines` exports, `json`, `os` and `time`. As a context manager, it kills its processes on exit.
    """

    worker_class = Worker

    def __init__(self, folder, broker_url, *, module_name="shop"):
        self.folder = Path(folder).resolve()
        self.broker_url = broker_url
        self.module_name = module_name
        self.path = self.folder / f"{module_name}.py"
        self.records_path = self.folder / f"{module_name}-records.jsonl"
        self.processes = []
        self._module = None
        self._shared_tasks = set()
        self.folder.mkdir(parents=True, exist_ok=True)
        self.records_path.touch()
        self.write()

    def __enter__(self):
        return self

    def __exit__(self, *exc_info):
        self.close()

    def write(self, source="", *, prelude=True, **conf):
        """Deploy `source`, with `conf` as Celery settings. Running processes keep their old code."""
        head = PRELUDE.format(
            module=self.module_name,
            broker_url=self.broker_url,
            conf=conf,
            records_path=str(self.records_path),
        )
        self.path.write_text((head if prelude else "") + textwrap.dedent(source))
        # Python would trust bytecode of a source with the same size and second.
        shutil.rmtree(self.folder / "__pycache__", ignore_errors=True)
        self._unload()
        return self

    @property
    def module(self):
        """The present source, imported into this process on first use."""
        if self._module is None:
            module = sys.modules[self.module_name] = types.ModuleType(self.module_name)
            module.__file__ = str(self.path)
            before = set(celery_state._on_app_finalizers)
            try:
                exec(compile(self.path.read_text(), self.path, "exec"), vars(module))
            finally:
                added = celery_state._on_app_finalizers - before
                self._shared_tasks |= {hook for hook in added if hook.__code__.co_name == "cons"}
            self._module = module
        return self._module

    @property
    def app(self):
        return self.module.app

    @property
    def rt(self):
        return self.module.rt

    def beat(self, *args, env=None, wait=True):
        return self.launch(Beat(self.module_name, self.folder, *args, env=env), wait=wait)

    def worker(self, *args, wait=True, **options):
        """Start a worker; `options` are `pool`, `concurrency`, `env` and `start_method`."""
        return self.launch(self.worker_class(self.module_name, self.folder, *args, **options), wait=wait)

    def start(self, **worker_options):
        """Start a beat and a worker side by side, and return both once they are ready."""
        pair = self.beat(wait=False), self.worker(wait=False, **worker_options)
        return tuple(process.wait_ready() for process in pair)

    def launch(self, process, *, wait=True):
        """Start any process, and end it with the project."""
        self.processes.append(process)
        return process.start(wait=wait)

    def records(self, **matching):
        """What `record()` was given, oldest first, optionally only where these fields match."""
        whole_lines = self.records_path.read_text().split("\n")[:-1]
        return [row for row in map(json.loads, whole_lines) if matching.items() <= row.items()]

    def wait_for_records(self, count=1, *, timeout=30, **matching):
        __tracebackhide__ = True
        what = f"{count} records matching {matching}"
        wait_until(lambda: len(self.records(**matching)) >= count, timeout, what=what)
        return self.records(**matching)

    def cli(self, *args, env=None, input=None, timeout=60):
        """Run `routines -A MODULE ...`, and return the CompletedProcess whatever its exit code."""
        return subprocess.run(
            [sys.executable, "-m", "routines", "-A", self.module_name, *map(str, args)],
            cwd=self.folder,
            env=clean_environment(env),
            input=input or "",
            capture_output=True,
            text=True,
            timeout=timeout,
        )

    def close(self):
        for process in self.processes:
            process.kill()
        self._unload()
        # kombu's pools are global, and their connections remember bindings that a flush removes.
        pools.reset()

    def _unload(self):
        # `@app.task` also adds the task to every later app in the process, through a hook named `cons`.
        celery_state._on_app_finalizers.difference_update(self._shared_tasks)
        self._shared_tasks = set()
        sys.modules.pop(self.module_name, None)
        self._module = None
