"""Loopback ports for the servers that tests start."""

import itertools
import os
import random
import socket

# Below the kernel's ephemeral range, so that no outgoing connection takes the port of a server
# that is down for a restart.
PORTS = range(15_000, 32_000)

# Nor may another test take it: each xdist worker has a share of its own, and uses every port in turn.
_worker = int(os.environ.get("PYTEST_XDIST_WORKER", "gw0").removeprefix("gw"))
_workers = int(os.environ.get("PYTEST_XDIST_WORKER_COUNT", 1))
_share = PORTS[_worker % _workers :: _workers]
_turns = itertools.cycle(random.SystemRandom().sample(_share, len(_share)))


def free_port():
    while True:
        port = next(_turns)
        with socket.socket() as probe:
            try:
                probe.bind(("127.0.0.1", port))
            except OSError:
                continue
        return port
