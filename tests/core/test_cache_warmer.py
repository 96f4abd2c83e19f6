"""examples/cache_warmer.py, against a small site on loopback."""

import runpy
import threading
from collections import Counter
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import pytest

PAGES = [f"/page/{n}?lang=en" for n in range(42)]
ANSWERS = {"/gone": [404], "/flaky": [503, 200], "/strict": [429, 200], "/moved": [301]}


@pytest.fixture
def hits(monkeypatch):
    hits = Counter()
    entries = "".join(
        f"<url><loc> https://shop.test{path} </loc></url>" for path in [*ANSWERS, *PAGES, *PAGES]
    )
    sitemap = f'<urlset xmlns="http://www.sitemaps.org/schemas/sitemap/0.9">{entries}</urlset>'

    class Site(BaseHTTPRequestHandler):
        def do_GET(self):
            answers = ANSWERS.get(self.path, [200])
            self.send_response(answers[min(hits[self.path], len(answers) - 1)])
            hits[self.path] += 1
            self.end_headers()
            self.wfile.write(sitemap.encode())

    with HTTPServer(("127.0.0.1", 0), Site) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        monkeypatch.setenv("SITE", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setenv("no_proxy", "*")
        yield hits
        server.shutdown()


def test_the_warmer_waits_out_load_and_then_fetches_every_page_once(routines_clock, hits, monkeypatch):
    rt = runpy.run_path(str(Path(__file__).parents[2] / "examples/cache_warmer.py"))["rt"]
    clock = routines_clock(rt)
    monkeypatch.setattr("os.getloadavg", lambda: (10_000, 0, 0))
    clock.advance_to(rt.get("system-sitemap").next_run)
    clock.advance("65m")
    assert (hits, rt.backlogs.get("pages").waiting) == ({"/sitemap.xml": 2}, 46)

    monkeypatch.setattr("os.getloadavg", lambda: (0, 0, 0))
    clock.advance("10m")
    assert hits == {"/sitemap.xml": 2} | dict.fromkeys(PAGES, 1) | {
        path: len(a) for path, a in ANSWERS.items()
    }
    assert [(dead.item, dead.attempts) for dead in rt.backlogs.dead("pages")] == [("/gone", 1)]
    assert rt.backlogs.get("pages").waiting == 0
