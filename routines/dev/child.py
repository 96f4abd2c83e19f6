"""One supervised process, whose output is passed on line by line."""

import contextlib
import os
import signal
import subprocess
import threading
import time
from collections import deque
from collections.abc import Callable, Sequence

# Waits for the end of its input, which comes only if the supervisor dies, and then ends the child.
REAPER = """
read -r _
kill -TERM "$1"
for _ in 1 2 3 4 5 6 7 8 9 10; do kill -0 "$1" && sleep 1; done
kill -KILL "-$1"
"""


class Child:
    """Runs in a session of its own, so that Ctrl-C reaches the supervisor alone and it can stop in order."""

    def __init__(
        self,
        name: str,
        command: Sequence[str],
        say: Callable[[str], None],
        *,
        essential: bool = True,
        quiet: bool = False,
        pass_fds: Sequence[int] = (),
    ) -> None:
        self.name = name
        self.essential = essential
        self.held_back: deque[str] = deque(maxlen=10)  # a quiet child's last lines, shown if it dies
        self._command = command
        self._say = self.held_back.append if quiet else say
        self._pass_fds = pass_fds

    def start(self) -> None:
        self.started_at = time.monotonic()
        self._process = subprocess.Popen(
            self._command,
            env={**os.environ, "PYTHONUNBUFFERED": "1"},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            errors="replace",
            pass_fds=self._pass_fds,
            start_new_session=True,
        )
        self._reaper = subprocess.Popen(
            ["/bin/sh", "-c", REAPER, "reaper", str(self._process.pid)],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )
        self._relay = threading.Thread(target=self._relay_output, args=[self._process], daemon=True)
        self._relay.start()

    @property
    def exit_code(self) -> int | None:
        return self._process.poll()

    def ask_to_stop(self) -> None:
        self._process.terminate()

    def kill(self) -> None:
        """End the process and its own children, if any are left."""
        # macOS answers EPERM for a group that holds only zombies.
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(self._process.pid, signal.SIGKILL)
        self._process.wait()
        self._reaper.kill()
        self._reaper.communicate()
        self._relay.join(timeout=5)  # A process that left the group may hold the pipe open.

    def _relay_output(self, process: "subprocess.Popen[str]") -> None:
        assert process.stdout
        with process.stdout as output:
            for line in output:
                if line.strip():
                    self._say(f"{self.name:<6} | {line.rstrip()}")
