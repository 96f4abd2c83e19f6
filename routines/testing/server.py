"""A Redis for one test run: no port, no files that outlive it."""

import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from tempfile import TemporaryDirectory
from typing import NamedTuple

import redis

from routines.dev.child import Child
from routines.dev.private_redis import redis_program
from routines.errors import StoreUnavailable

_START_WITHIN = 60


class ScratchRedis(NamedTuple):
    """A private Redis: its URL for `Clock`, and a client that returns text."""

    url: str
    client: redis.Redis


@contextmanager
def scratch_redis() -> Iterator[ScratchRedis]:
    """Run a private Redis for the `with` block. Raises `StoreUnavailable` if it does not start."""
    # A socket's path holds about 100 bytes, fewer than the usual temporary folders can take.
    with TemporaryDirectory(dir="/tmp") as folder:
        path = f"{folder}/redis.sock"
        output: list[str] = []
        options = ["--port", "0", "--unixsocket", path, "--dir", folder, "--save", ""]
        server = Child("redis", [redis_program(), *options], output.append)
        server.start()
        try:
            with redis.Redis.from_url(f"unix://{path}", decode_responses=True) as client:
                if not _comes_up(server, client):
                    raise StoreUnavailable(f"the tests' Redis did not start: {' '.join(output[-2:])}")
                yield ScratchRedis(f"redis+socket://{path}", client)
        finally:
            server.kill()


def _comes_up(server: Child, client: redis.Redis) -> bool:
    deadline = time.monotonic() + _START_WITHIN
    while server.exit_code is None and time.monotonic() < deadline:
        with suppress(redis.ConnectionError):
            return bool(client.ping())
        time.sleep(0.005)
    return False
