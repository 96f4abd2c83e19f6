"""A Redis server with no port, whose socket and data lie in the `.routines` folder."""

import os
import re
import shutil
import socket
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from importlib.util import find_spec
from pathlib import Path

from celery import Celery

from routines.errors import StoreUnavailable

from .folder import running_app, state_folder

SOCKET_FILE = "redis.sock"
ARCHIVE_FILE = "archive.db"
# A socket's path holds about 100 bytes, and this one must also survive as part of a URL.
USABLE_PATH = re.compile(r"[A-Za-z0-9_./-]{1,100}")


def private_redis_url() -> str:
    """Return the URL of the Redis that `routines up` runs in this folder, whether or not it is running."""
    return f"redis+socket://{(state_folder() / SOCKET_FILE).resolve()}"


def adopt_private_redis(app: Celery) -> None:
    """While `up` runs, point an app that names no broker or store at it, here and in child processes.

    An app on that Redis also gets an archive in the folder, unless it names one.
    """
    conf = app.conf
    if not running_app():
        if is_used_by(app):
            raise StoreUnavailable(
                "ROUTINES_URL is not set, and `routines up` is not running in this folder; "
                "for an app of your own, add -A APP"
            )
    elif not (conf.broker_write_url or conf.get("routines_url") or os.environ.get("ROUTINES_URL")):
        os.environ["CELERY_BROKER_URL"] = private_redis_url()
    if is_used_by(app) and conf.get("routines_archive_url") is None and find_spec("sqlalchemy"):
        from sqlalchemy import URL

        url = URL.create("sqlite", database=str(state_folder() / ARCHIVE_FILE))
        os.environ.setdefault("ROUTINES_ARCHIVE_URL", url.render_as_string())


def is_used_by(app: Celery) -> bool:
    return private_redis_url() in (app.conf.broker_url, app.conf.get("routines_url"))


def is_ready() -> bool:
    with socket.socket(socket.AF_UNIX) as client:
        client.settimeout(1)
        try:
            client.connect(str((state_folder() / SOCKET_FILE).resolve()))
            client.sendall(b"PING\r\n")
            return client.recv(64).startswith(b"+PONG")  # not while it loads its data
        except OSError:
            return False


@contextmanager
def socket_path() -> Iterator[Path]:
    """Yield a place for the socket, linked from the usual one if that path cannot serve."""
    path = usual = state_folder() / SOCKET_FILE
    usual.unlink(missing_ok=True)
    with ExitStack() as stack:
        if not USABLE_PATH.fullmatch(str(usual)):
            path = Path(stack.enter_context(tempfile.TemporaryDirectory(dir="/tmp"))) / SOCKET_FILE
            usual.symlink_to(path)
        stack.callback(usual.unlink, missing_ok=True)
        yield path


def redis_program() -> str:
    program = shutil.which("redis-server") or shutil.which("valkey-server")
    if not program:
        raise StoreUnavailable(
            "neither redis-server nor valkey-server is on PATH; install one, or set ROUTINES_URL to a Redis"
        )
    return program


def server_command(socket_path: Path) -> list[str]:
    options = {
        "port": "0",
        "unixsocket": str(socket_path),
        "unixsocketperm": "600",
        "dir": str(state_folder()),
        "appendonly": "yes",
        "save": "",
        "maxmemory-policy": "noeviction",
        "loglevel": "warning",
    }
    return [redis_program(), *(part for name, value in options.items() for part in (f"--{name}", value))]
