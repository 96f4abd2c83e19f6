"""Addresses are judged as plain values here. Only this file's own loopback servers are ever asked for."""

import socket
from ipaddress import ip_address

import pytest

from routines import InvalidInput, PermanentError
from routines_workers.address_filter import AddressFilter, is_public
from routines_workers.http_client import HttpClient, RequestFailed

NOT_PUBLIC = """
    0.0.0.0 127.0.0.1 10.1.2.3 172.16.0.1 192.168.1.1 169.254.1.1 100.64.0.1 192.0.0.100 198.18.0.1 224.0.0.1
    255.255.255.255 :: ::1 fe80::1 fe80::1%eth0 fc00::1 fec0::1 ff0e::1 ::ffff:10.0.0.1 ::10.0.0.1
    64:ff9b::10.0.0.1 64:ff9b:1::1 2002:a00:1:: 2001::1
"""
PUBLIC = "93.184.216.34 172.32.0.1 2606:2800:220:1::1 ::ffff:93.184.216.34 64:ff9b::93.184.216.34"


def get(url, *allowed):
    return HttpClient(AddressFilter(allowed)).get(url, {}, 30)


def test_only_public_addresses_count_as_public():
    addresses = [*NOT_PUBLIC.split(), *PUBLIC.split()]
    assert [text for text in addresses if is_public(ip_address(text))] == PUBLIC.split()


def test_one_private_address_among_public_ones_refuses_the_host():
    AddressFilter().check("feed.test", 80, PUBLIC.split())
    with pytest.raises(PermanentError):
        AddressFilter().check("feed.test", 80, [*PUBLIC.split(), "10.0.0.1"])


@pytest.mark.parametrize(
    ("entry", "host", "address", "neighbour"),
    [
        ("Wiki.Test", "wiki.test.", "10.0.0.1", ("sub.wiki.test", 80, ["10.0.0.1"])),
        ("wiki.test:80", "wiki.test", "10.0.0.1", ("wiki.test", 81, ["10.0.0.1"])),
        ("bücher.test", "xn--bcher-kva.test", "10.0.0.1", ("bucher.test", 80, ["10.0.0.1"])),
        ("10.0.0.0/24", "wiki.test", "10.0.0.1", ("wiki.test", 80, ["10.0.1.1"])),
        ("[::1]:80", "::1", "::1", ("::1", 81, ["::1"])),
    ],
)
def test_a_listed_entry_allows_itself_and_no_more(entry, host, address, neighbour):
    address_filter = AddressFilter([entry])
    address_filter.check(host, 80, [address])
    with pytest.raises(PermanentError):
        address_filter.check(*neighbour)


@pytest.mark.parametrize("entry", ["*", "http://wiki.test/", "10.0.0.1/8", "wiki.test:http", "[1]"])
def test_a_malformed_entry_is_refused(entry):
    with pytest.raises(InvalidInput, match=r"^ROUTINES_ALLOW_HOSTS: "):
        AddressFilter([entry])


@pytest.mark.parametrize("spelling", ["127.0.0.1", "localhost", "2130706433", "127.1", "[::ffff:127.0.0.1]"])
def test_loopback_is_refused_however_it_is_spelled(site, spelling):
    with pytest.raises(PermanentError, match="list it in ROUTINES_ALLOW_HOSTS"):
        get(f"http://{spelling}:{site.server_port}/")
    assert site.connections == 0


def test_a_redirect_is_filtered_too(site, other_site):
    site.pages["/"] = (302, {"Location": other_site.url}, "")
    with pytest.raises(PermanentError, match="not a public address"):
        get(site.url, site.host)
    assert (site.connections, other_site.connections) == (1, 0)


def test_the_connection_goes_to_the_address_that_was_checked(site, other_site, monkeypatch):
    """A name that rebinds: every look-up after the first leads to the other server."""
    look_up = socket.getaddrinfo
    ports = [site.server_port]

    def rebinding(host, port, *args, **options):
        if host == "feed.test":
            port = ports.pop() if ports else other_site.server_port
        return look_up("127.0.0.1", port, *args, **options)

    monkeypatch.setattr(socket, "getaddrinfo", rebinding)
    site.pages["/"], other_site.pages["/"] = "checked", "rebound"
    assert get(f"http://feed.test:{site.server_port}/", "127.0.0.1/32").body == b"checked"
    assert site.requests[0].headers["Host"] == f"feed.test:{site.server_port}"


def test_a_proxy_in_the_environment_is_not_used(site, other_site, monkeypatch):
    monkeypatch.setenv("http_proxy", other_site.url)
    monkeypatch.setenv("no_proxy", "")
    site.pages["/"] = (500, {}, "")
    with pytest.raises(RequestFailed, match="answered 500"):
        get(site.url, site.host)
    assert other_site.connections == 0
