"""A Redis server of one's own."""

import shutil
import tempfile
from functools import cached_property
from pathlib import Path

import redis

from .ports import free_port
from .process import Process


class RedisServer(Process):
    """Listens on a free loopback port, or on a unix socket, and keeps its data under `folder`.

    The append-only file is on, so the data survives `kill()`. `args` come last and win, as in
    `RedisServer(folder, "--maxmemory-policy", "allkeys-lru")`.
    """

    def __init__(self, folder, *args, unix_socket=False, port=None):
        program = shutil.which("redis-server") or shutil.which("valkey-server")
        assert program, "neither redis-server nor valkey-server is on PATH"
        super().__init__([program], folder, label="redis", ready_log="(?i)ready to accept connections")
        self.data_folder = self.folder.resolve() / self.label
        if unix_socket:
            # A socket's path holds about 100 bytes, fewer than pytest's folders can take.
            self._socket_folder = tempfile.TemporaryDirectory()
            self.port, self.socket_path = None, Path(self._socket_folder.name) / "redis.sock"
            self.url = f"redis+socket://{self.socket_path}"
            listen = ["--port", "0", "--unixsocket", str(self.socket_path)]
        else:
            self.port, self.socket_path = port or free_port(), None
            self.url = f"redis://127.0.0.1:{self.port}/0"
            listen = ["--bind", "127.0.0.1", "--port", str(self.port)]
        storage = ["--dir", str(self.data_folder), "--save", "", "--appendonly", "yes", "--appendfsync", "no"]
        self.command += [*listen, *storage, *map(str, args)]

    @cached_property
    def client(self):
        """A client that returns text."""
        url = self.url.replace("redis+socket://", "unix://")
        return redis.Redis.from_url(url, decode_responses=True, socket_timeout=30)

    def start(self, *, wait=True, keep_data=True):
        if not keep_data:
            shutil.rmtree(self.data_folder, ignore_errors=True)
        self.data_folder.mkdir(parents=True, exist_ok=True)
        return super().start(wait=wait)

    def kill(self):
        super().kill()
        self.client.connection_pool.disconnect()

    def restart(self, *, keep_data=True):
        """Kill the server and start it again at the same address."""
        self.kill()
        return self.start(keep_data=keep_data)
