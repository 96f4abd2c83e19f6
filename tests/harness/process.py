"""A child process with its own log file and process group."""

import itertools
import os
import re
import signal
import subprocess
from pathlib import Path
from typing import ClassVar

from . import reaper
from .waiting import wait_until

_numbers = itertools.count(1)
_DEPLOYMENT = ("ROUTINES_", "CELERY_", "FLOWER_", "SENTRY_", "OTEL_", "DD_")


def clean_environment(extra=None):
    """This process's environment, less the settings that would point a child at a real deployment."""
    inherited = {k: v for k, v in os.environ.items() if not k.startswith(_DEPLOYMENT)}
    inherited.pop("PYTHONDONTWRITEBYTECODE", None)  # or each child would compile Celery again
    return {**inherited, "PYTHONUNBUFFERED": "1", **{k: str(v) for k, v in (extra or {}).items()}}


class Process:
    """Runs `command` in `folder`. As a context manager, it starts on entry and is killed on exit.

    `ready_log` is a regular expression that the log matches once the process can be used.
    """

    live: ClassVar[list["Process"]] = []
    user = None  # Whom to run as, if not this process's user.

    def __init__(self, command, folder, *, label="process", env=None, ready_log=None):
        self.command = [str(part) for part in command]
        self.folder = Path(folder)
        self.label = f"{label}-{next(_numbers)}"
        self.env = dict(env or {})
        self.ready_log = ready_log
        self.log_path = self.folder / f"{self.label}.log"
        self._popen = None
        self._log_start = 0

    def __enter__(self):
        return self if self.running else self.start()

    def __exit__(self, *exc_info):
        self.kill()

    def __repr__(self):
        return f"<{self.label}>"

    @property
    def pid(self):
        return self._popen.pid

    @property
    def running(self):
        return self._popen is not None and self._popen.poll() is None

    def start(self, *, wait=True):
        assert not self.running, f"{self.label} is already running"
        self.kill()  # whatever outlived the previous run
        self.folder.mkdir(parents=True, exist_ok=True)
        with self.log_path.open("ab") as log:
            self._log_start = log.tell()
            self._popen = subprocess.Popen(
                self.command,
                cwd=self.folder,
                env=clean_environment(self.env),
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=subprocess.STDOUT,
                start_new_session=True,
                user=self.user,
            )
        reaper.watch(self.pid)
        Process.live.append(self)
        return self.wait_ready() if wait else self

    def wait_ready(self, timeout=90):
        if self.ready_log:
            try:
                self.wait_for_match(self.ready_log, timeout)
            except BaseException:
                self.kill()
                raise
        return self

    def logs(self):
        """What the process has printed since it last started."""
        return self.log_path.read_bytes()[self._log_start :].decode(errors="replace")

    def tail(self, lines=60):
        return "\n".join(self.logs().splitlines()[-lines:])

    def wait_for_match(self, pattern, timeout=30):
        """Return the log's first match of a regular expression; fail at once if the process ends first."""
        __tracebackhide__ = True

        def search():
            was_running = self.running
            match = re.search(pattern, self.logs())
            assert match or was_running, f"it exited with {self._popen.returncode}"
            return match

        try:
            return wait_until(search, timeout, what="it", interval=0.02)
        except AssertionError as error:
            raise AssertionError(f"{self.label} did not log {pattern!r}: {error}\n{self.tail()}") from None

    def wait_for_log(self, log, message="", timeout=30):
        """Wait for literal text, with the signature of pytest-celery's nodes."""
        self.wait_for_match(re.escape(log), timeout)

    def wait(self, timeout=30):
        """Wait for the process to end by itself, and return its exit code."""
        return self._popen.wait(timeout)

    def send_signal(self, signum):
        """Signal the main process alone."""
        self._popen.send_signal(signum)

    def signal_group(self, signum):
        """Signal the process and its children, as a terminal does."""
        if self in Process.live:
            reaper.signal_group(self.pid, signum)

    def freeze(self):
        self.signal_group(signal.SIGSTOP)

    def thaw(self):
        self.signal_group(signal.SIGCONT)

    def terminate(self, timeout=30):
        """Send SIGTERM, wait for a clean end, and return the exit code."""
        self.thaw()
        self.send_signal(signal.SIGTERM)
        try:
            return self.wait(timeout)
        finally:
            self.kill()

    stop = terminate

    def kill(self):
        """SIGKILL the process and its children. Harmless if they are gone."""
        if self in Process.live:
            self.signal_group(signal.SIGKILL)
            self._popen.wait()
            reaper.forget(self.pid)
            Process.live.remove(self)

    def restart(self):
        self.kill()
        return self.start()
