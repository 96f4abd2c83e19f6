"""Takes pings, on a loopback port."""

import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class MonitorServer(ThreadingHTTPServer):
    """Serves as a context manager. It answers with `statuses` in turn, and then with 200."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.host = f"127.0.0.1:{self.server_port}"
        self.targets, self.statuses = [], []
        self.may_answer = threading.Event()
        self.may_answer.set()

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()
        return self

    def __exit__(self, *exc_info):
        self.may_answer.set()
        self.shutdown()
        self.server_close()

    @property
    def paths(self):
        return [target.partition("?")[0] for target in self.targets]


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        if "User-Agent" not in self.headers:  # As a firewall would.
            return self.send_error(403)
        self.server.targets.append(self.path)
        self.server.may_answer.wait()
        self.send_response(self.server.statuses.pop(0) if self.server.statuses else 200)
        self.send_header("Location", "/elsewhere")
        return self.end_headers()

    def log_message(self, *_):
        pass
