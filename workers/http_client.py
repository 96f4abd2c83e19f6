"""HTTP for the built-in steps: filtered addresses, bounded time and size, and no URL in any message.

It drives httpx's transport directly. httpx's client would look the host up again, read redirect
bodies without a limit, and log whole URLs, which often hold secrets.
"""

import base64
import functools
import zlib
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from dataclasses import dataclass

import httpx

from routines import PermanentError, RetryAfter

from .address_filter import AddressFilter
from .deadline import Deadline

MAX_BYTES = 10_000_000
MAX_REDIRECTS = 5
MAX_RETRY_AFTER = 3600
DEFAULT_PORTS = {"http": 80, "https": 443}
DEFAULT_HEADERS = {"User-Agent": "celery-routines", "Accept": "*/*", "Accept-Encoding": "gzip"}

_tls_context = functools.cache(httpx.create_ssl_context)


class RequestFailed(Exception):
    """A failure that another attempt may not meet."""


@dataclass(frozen=True)
class Document:
    url: httpx.URL
    content_type: str
    body: bytes


def parse_url(text: str) -> httpx.URL:
    try:
        url = httpx.URL(text.strip())
        valid = url.scheme in DEFAULT_PORTS and url.host and 0 <= (url.port or 0) < 65536
    except (httpx.InvalidURL, UnicodeError):
        valid = False
    if not valid:
        raise ValueError("must be an http:// or https:// URL")
    return url


class HttpClient:
    def __init__(self, address_filter: AddressFilter) -> None:
        self._filter = address_filter

    def get(self, url: str, headers: Mapping[str, str], timeout: float) -> Document:
        with self._exchange(parse_url(url), headers, None, timeout) as (final_url, response):
            body = _read_body(response, final_url.host)
        return Document(final_url, response.headers.get("Content-Type", ""), body)

    def post(self, url: str, headers: Mapping[str, str], body: bytes, timeout: float) -> None:
        with self._exchange(parse_url(url), headers, body, timeout):
            pass

    @contextmanager
    def _exchange(
        self, url: httpx.URL, headers: Mapping[str, str], body: bytes | None, timeout: float
    ) -> Iterator[tuple[httpx.URL, httpx.Response]]:
        """Follow redirects to a successful response, whose body is not yet read."""
        with Deadline(timeout) as deadline, _one_line_errors(url.host, deadline, timeout):
            for _ in range(MAX_REDIRECTS + 1):
                with (
                    httpx.HTTPTransport(verify=_tls_context()) as transport,
                    closing(self._send(transport, url, headers, body, deadline)) as response,
                ):
                    if not response.has_redirect_location:
                        _check_status(response, url.host)
                        yield url, response
                        deadline.remaining()  # a cut connection can look like the end of the body
                        return
                target = _redirect_target(url, response)
                same_origin = _origin(target) == _origin(url)
                if body is not None and not (same_origin and response.status_code in (307, 308)):
                    # Following would drop the items, or hand them to another server.
                    raise PermanentError(f"{url.host} redirected the POST; give the final URL")
                if same_origin:
                    target = target.copy_with(userinfo=target.userinfo or url.userinfo)
                else:
                    headers = {}  # they may hold credentials
                url = target
            raise PermanentError(f"{url.host} redirected more than {MAX_REDIRECTS} times")

    def _send(
        self,
        transport: httpx.HTTPTransport,
        url: httpx.URL,
        headers: Mapping[str, str],
        body: bytes | None,
        deadline: Deadline,
    ) -> httpx.Response:
        _, host, port = _origin(url)
        all_headers = httpx.Headers({"Host": url.netloc.decode(), **DEFAULT_HEADERS})
        if url.userinfo:
            credentials = base64.b64encode(f"{url.username}:{url.password}".encode()).decode()
            all_headers["Authorization"] = f"Basic {credentials}"
        all_headers.update(headers)

        addresses = self._filter.resolve(host, port)
        while True:
            left = deadline.remaining()
            timeouts = httpx.Timeout(left, connect=left / min(len(addresses), 3)).as_dict()
            request = httpx.Request(
                "GET" if body is None else "POST",
                url.copy_with(host=addresses.pop(0)),
                headers=all_headers,
                content=body,
                extensions={"sni_hostname": host, "timeout": timeouts, "trace": deadline.trace},
            )
            try:
                return transport.handle_request(request)
            except (httpx.ConnectError, httpx.ConnectTimeout):
                if not addresses:
                    raise


def _origin(url: httpx.URL) -> tuple[str, str, int]:
    return url.scheme, url.raw_host.decode(), url.port or DEFAULT_PORTS[url.scheme]


def _redirect_target(url: httpx.URL, response: httpx.Response) -> httpx.URL:
    try:
        return parse_url(str(url.join(response.headers["Location"])))
    except (ValueError, httpx.InvalidURL):
        raise PermanentError(f"{url.host} redirected to something that is not an HTTP URL") from None


@contextmanager
def _one_line_errors(host: str, deadline: Deadline, timeout: float) -> Iterator[None]:
    try:
        try:
            yield
        except (httpx.TransportError, OSError, UnicodeError, zlib.error) as error:
            deadline.remaining()
            raise RequestFailed(f"the request to {host} failed: {error}") from None
    except TimeoutError:
        raise RequestFailed(f"{host} took longer than {timeout:g} s") from None


def _check_status(response: httpx.Response, host: str) -> None:
    if response.is_success:
        return
    status = response.status_code
    message = f"{host} answered {status} {httpx.codes.get_reason_phrase(status)}".strip()
    if status < 500 and status not in (408, 425, 429):
        raise PermanentError(message)
    if (delay := response.headers.get("Retry-After", "")).isdecimal():
        raise RetryAfter(min(float(delay), MAX_RETRY_AFTER), message)
    raise RequestFailed(message)


def _read_body(response: httpx.Response, host: str) -> bytes:
    # httpx would inflate without a limit.
    compressed = response.headers.get("Content-Encoding", "").lower() == "gzip"
    inflater = zlib.decompressobj(zlib.MAX_WBITS | 16)
    body = bytearray()
    for chunk in response.iter_raw():
        body += inflater.decompress(chunk, MAX_BYTES + 1) if compressed else chunk
        if max(len(body), response.num_bytes_downloaded) > MAX_BYTES:
            raise PermanentError(f"{host} sent more than {MAX_BYTES // 1_000_000} MB")
    return bytes(body)
