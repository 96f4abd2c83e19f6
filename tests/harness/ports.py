"""Loopback ports for the servers that tests start."""

import secrets
import socket

# Below the kernel's ephemeral range, so that no outgoing connection takes the port of a server
# that is down for a restart.
PORTS = range(15_000, 32_000)


def free_port():
    while True:
        port = secrets.choice(PORTS)
        with socket.socket() as probe:
            try:
                probe.bind(("127.0.0.1", port))
            except OSError:
                continue
        return port
