"""Which addresses the HTTP steps may connect to: public ones, and those that the operator lists."""

import re
import socket
from collections.abc import Iterable
from ipaddress import IPv4Address, IPv4Network, IPv6Address, IPv6Network, ip_address, ip_network

import httpx

from routines import InvalidInput, PermanentError

SETTING = "ROUTINES_ALLOW_HOSTS"

NAT64 = IPv6Network("64:ff9b::/96")
GLOBAL_UNICAST = IPv6Network("2000::/3")
# Python calls these global, in some versions or all, yet clouds serve their metadata from them.
CLOUD_INTERNAL = (IPv4Network("192.0.0.0/24"), IPv4Network("168.63.129.16/32"))


def is_public(address: IPv4Address | IPv6Address) -> bool:
    if isinstance(address, IPv4Address):
        internal = any(address in network for network in CLOUD_INTERNAL)
        return address.is_global and not address.is_multicast and not internal
    if address in NAT64:
        return is_public(IPv4Address(address.packed[-4:]))
    if wrapped := address.ipv4_mapped or address.sixtofour:
        return is_public(wrapped)
    return address in GLOBAL_UNICAST and address.is_global


class AddressFilter:
    """`allowed` holds host names, `host:port` pairs, addresses and networks such as `10.1.0.0/16`."""

    def __init__(self, allowed: Iterable[str] = ()) -> None:
        self._networks: list[IPv4Network | IPv6Network] = []
        self._hosts: set[tuple[str, int | None]] = set()
        for text in allowed:
            try:
                self._networks.append(ip_network(text))
            except ValueError:
                self._hosts.add(_host_and_port(text))

    def resolve(self, host: str, port: int) -> list[str]:
        """Return the host's addresses. Connect to these, since a second look-up could give others."""
        answers = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)
        addresses = list(dict.fromkeys(str(answer[4][0]) for answer in answers))
        self.check(host, port, addresses)
        return addresses

    def check(self, host: str, port: int, addresses: Iterable[str]) -> None:
        name = host.lower().rstrip(".")
        if self._hosts & {(name, None), (name, port)}:
            return
        for address in map(ip_address, addresses):
            if not is_public(address) and not any(address in network for network in self._networks):
                raise PermanentError(f"{host} is not a public address; to reach it, list it in {SETTING}")


def _host_and_port(text: str) -> tuple[str, int | None]:
    match = re.fullmatch(r"(\[[0-9a-fA-F:.]+\]|[\w.-]+)(?::([0-9]{1,5}))?", text)
    if not match:
        shown = text.rpartition("@")[2]
        raise InvalidInput(f"{SETTING}: {shown!r} is not a host, host:port, address or network")
    try:
        host = httpx.URL(f"http://{match[1]}").raw_host.decode()
    except httpx.InvalidURL:
        raise InvalidInput(f"{SETTING}: {text!r} is not a valid host") from None
    return host.lower().rstrip("."), int(match[2]) if match[2] else None
