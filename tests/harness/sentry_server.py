"""Takes what Sentry's SDK sends, on a loopback port."""

import gzip
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from sentry_sdk.envelope import Envelope


class SentryServer(ThreadingHTTPServer):
    """Serves as a context manager. Give `dsn` to the SDK."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.dsn = f"http://key@127.0.0.1:{self.server_port}/1"
        self.items = []

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=[0.05], daemon=True).start()
        return self

    def __exit__(self, *exc_info):
        self.shutdown()
        self.server_close()

    def received(self, kind):
        """The payloads of one kind so far, such as "event" or "check_in"."""
        return [json.loads(item.get_bytes()) for item in self.items if item.type == kind]


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = gzip.decompress(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.items.extend(Envelope.deserialize(body).items)
        self.send_response(200)
        self.end_headers()

    def log_message(self, *_):
        pass
