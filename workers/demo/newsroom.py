"""A loopback site for the demo: an RSS feed that keeps growing, and a hook that accepts anything."""

import threading
import time
from email.utils import formatdate
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

HOST = "127.0.0.1"
SECONDS_BETWEEN_STORIES = 2
STORIES_IN_FEED = 20
HEADLINES = (
    "Ferry keeps to its timetable",
    "Lighthouse lamp relit",
    "Bakery opens at six again",
    "Tide turns as forecast",
    "Town clock wound",
)


def render_feed(since: float) -> bytes:
    first, last = (int(moment // SECONDS_BETWEEN_STORIES) for moment in (since, time.time()))
    stories = "".join(
        f"<item><guid isPermaLink='false'>story-{since:.3f}-{number}</guid>"
        f"<title>{HEADLINES[number % len(HEADLINES)]}</title>"
        f"<pubDate>{formatdate(number * SECONDS_BETWEEN_STORIES)}</pubDate></item>"
        for number in range(first, last + 1)[-STORIES_IN_FEED:]
    )
    return f"<rss version='2.0'><channel><title>Harbour news</title>{stories}</channel></rss>".encode()


def serve() -> str:
    """Start the site in a thread, and return its address."""
    opened = time.time()

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self) -> None:
            self.send_response(HTTPStatus.OK)
            self.send_header("Content-Type", "application/rss+xml")
            self.end_headers()
            self.wfile.write(render_feed(opened))

        def do_POST(self) -> None:
            self.rfile.read(min(int(self.headers.get("Content-Length", 0)), 1_000_000))
            self.send_response(HTTPStatus.NO_CONTENT)
            self.end_headers()

        def log_message(self, format: str, *args: object) -> None:
            pass

    server = ThreadingHTTPServer((HOST, 0), Handler)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    return f"http://{HOST}:{server.server_port}"
