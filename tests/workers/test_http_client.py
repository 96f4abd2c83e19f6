import gzip
import logging
import ssl
import subprocess
import time

import pytest

from routines import PermanentError, RetryAfter
from routines_workers import http_client
from routines_workers.address_filter import AddressFilter
from routines_workers.http_client import MAX_BYTES, HttpClient, RequestFailed

client = HttpClient(AddressFilter(["127.0.0.1", "localhost"]))


@pytest.mark.parametrize(
    ("page", "error", "message"),
    [
        ((404, {}, ""), PermanentError, "answered 404 Not Found"),
        ((503, {}, ""), RequestFailed, "answered 503"),
        ((429, {"Retry-After": "7"}, ""), RetryAfter, "answered 429"),
        ((302, {"Location": "/"}, ""), PermanentError, "more than 5 times"),
        ((302, {"Location": "mailto:nobody"}, ""), PermanentError, "not an HTTP URL"),
        ((200, {"Content-Length": "9"}, "short"), RequestFailed, "failed"),
        ((200, {"Content-Encoding": "gzip"}, "not gzip"), RequestFailed, "failed"),
        (lambda _: bytes(MAX_BYTES + 1), PermanentError, "more than 10 MB"),
        (
            lambda _: (200, {"Content-Encoding": "gzip"}, gzip.compress(bytes(MAX_BYTES + 1))),
            PermanentError,
            "more than 10 MB",
        ),
    ],
)
def test_failures_say_whether_to_retry_and_keep_the_url_secret(site, caplog, page, error, message):
    caplog.set_level(logging.INFO)
    site.pages["/"] = page
    with pytest.raises(error, match=message) as caught:
        client.get(f"http://ada:hunter2@{site.host}/?token=hunter2", {}, 30)
    assert "hunter2" not in f"{caught.value} {caplog.text}"


def test_gzip_is_inflated(site):
    site.pages["/"] = (200, {"Content-Encoding": "gzip"}, gzip.compress(b"news" * 100_000))
    assert client.get(site.url, {}, 30).body == b"news" * 100_000


@pytest.mark.parametrize("start", [b"HTTP/1.0 200 OK\r\nX-Slow: ", b"HTTP/1.0 200 OK\r\n\r\n"])
def test_a_dripping_server_meets_the_time_limit(site, start):
    finished = []

    def drip(handler):
        handler.wfile.write(start)
        for _ in range(1000):
            handler.wfile.write(b"x")
            time.sleep(0.02)
        finished.append(True)

    site.pages["/"] = drip
    with pytest.raises(RequestFailed, match=r"longer than 0\.3 s"):
        client.get(site.url, {}, 0.3)
    assert not finished


def test_credentials_follow_a_redirect_within_the_site_only(site, other_site):
    site.pages = {
        "/": (301, {"Location": f"{site.url}/b"}, ""),
        "/b": (302, {"Location": other_site.url}, ""),
    }
    other_site.pages["/"] = "done"
    assert client.get(f"http://ada:pw@{site.host}/", {"X-Key": "k"}, 30).body == b"done"
    sent = [(r.headers["X-Key"], r.headers["Authorization"]) for r in site.requests + other_site.requests]
    assert sent == [("k", "Basic YWRhOnB3"), ("k", "Basic YWRhOnB3"), (None, None)]


def test_a_post_follows_only_a_redirect_that_keeps_its_body_and_its_server(site, other_site):
    site.pages = {
        "/keeps": (308, {"Location": "/hook"}, ""),
        "/drops": (302, {"Location": "/hook"}, ""),
        "/leaves": (307, {"Location": other_site.url}, ""),
        "/hook": "",
    }
    client.post(f"{site.url}/keeps", {}, b"items", 30)
    for path in ("/drops", "/leaves"):
        with pytest.raises(PermanentError, match="redirected the POST"):
            client.post(site.url + path, {}, b"items", 30)
    assert [request.body for request in site.requests if request.path == "/hook"] == [b"items"]
    assert other_site.connections == 0


def test_the_certificate_must_match_the_name_in_the_url(site, tmp_path, monkeypatch):
    pem = tmp_path / "site.pem"
    request = (
        "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=localhost -addext subjectAltName=DNS:localhost"
    )
    subprocess.run(
        [*request.split(), "-keyout", tmp_path / "key", "-out", pem], check=True, capture_output=True
    )
    server_context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    server_context.load_cert_chain(pem, tmp_path / "key")
    accept = site.get_request
    site.get_request = lambda: (server_context.wrap_socket(accept()[0], server_side=True), ("", 0))
    site.pages["/"] = "secure"

    with pytest.raises(RequestFailed, match="CERTIFICATE_VERIFY_FAILED"):
        client.get(f"https://localhost:{site.server_port}/", {}, 30)
    monkeypatch.setattr(http_client, "_tls_context", lambda: ssl.create_default_context(cafile=pem))
    assert client.get(f"https://localhost:{site.server_port}/", {}, 30).body == b"secure"
    with pytest.raises(RequestFailed, match="mismatch"):
        client.get(f"https://{site.host}/", {}, 30)
