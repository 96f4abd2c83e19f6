"""The `.routines` folder, and the lock that gives it to one supervisor at a time."""

import fcntl
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from routines.errors import Conflict, InvalidInput

LOCK_FILE = "up.lock"
LOCK_WAIT_SECONDS = 2


def state_folder() -> Path:
    """Return `.routines` in the working directory, where `routines up` keeps its files."""
    return Path.cwd() / ".routines"


def running_app() -> str | None:
    """Return the name of the app that `routines up` is running in this folder, if it is."""
    try:
        with (state_folder() / LOCK_FILE).open() as lock:
            return None if _try_lock(lock, fcntl.LOCK_SH) else lock.read() or None
    except OSError:
        return None


@contextmanager
def hold_folder(app_name: str) -> Iterator[int]:
    """Make the folder, for its owner alone, and yield the descriptor of its lock."""
    folder = state_folder()
    try:
        folder.mkdir(mode=0o700, exist_ok=True)
        folder.chmod(0o700)
        (folder / ".gitignore").write_text("*\n")
        lock = (folder / LOCK_FILE).open("a")
    except OSError as error:
        raise InvalidInput(f"{folder}: {error.strerror}; run `routines up` in a folder of your own") from None
    with lock:
        # `running_app` holds it for an instant, and so does the Redis of a supervisor that was just killed.
        deadline = time.monotonic() + LOCK_WAIT_SECONDS
        while not _try_lock(lock, fcntl.LOCK_EX):
            if time.monotonic() > deadline:
                raise Conflict("`routines up` is already running in this folder")
            time.sleep(0.05)
        lock.truncate(0)
        print(app_name, end="", file=lock, flush=True)
        yield lock.fileno()


def _try_lock(file: IO[str], mode: int) -> bool:
    try:
        fcntl.flock(file, mode | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True
