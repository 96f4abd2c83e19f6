"""Each change of health is announced once, however many beats see it."""

import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from itertools import pairwise

import pytest

from routines import InvalidInput
from routines_beat import monitor
from tests.harness import NEVER, wait_until
from tests.operating.checks import wait_for_check

LISTENER = """
@signals.health_changed.connect
def note(sender, health, failing, recovered, **_):
    record(ok=health.ok, failing=failing, recovered=recovered)
"""
# A short lease would hasten the looks too, but then any stall of a process is itself a change of health.
HASTE = """
from celery.signals import beat_init

@beat_init.connect
def look_ten_times_as_often(sender, **_):
    stopped = sender.scheduler._beat._monitor._stopped

    def wait(seconds, wait=stopped.wait):
        if seconds == 5:
            print("Between looks")
        return wait(seconds / 10)

    stopped.wait = wait
"""


@pytest.fixture
def hook():
    """A webhook's receiver that refuses its first request."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            server.requests.append((self.headers["Idempotency-Key"], body))
            self.send_response(200 if len(server.requests) > 1 else 503)
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.requests = []
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()


def test_two_beats_announce_each_change_once(project, own_redis, deploy, hook):
    url = f"http://127.0.0.1:{hook.server_port}/hunter2"
    rt = deploy(LISTENER + HASTE, routines_lease=10, routines_health_webhook=url)
    worker = project.worker(pool="solo")
    beats = [project.beat(wait=False), project.beat(wait=False)]
    wait_for_check(rt, "beats", "ok", "2 beats")
    # Two looks with the same result tell a beat whether it is the one to speak of an outage.
    looks = {beat: beat.logs().count("Between looks") for beat in beats}
    wait_until(lambda: all(beat.logs().count("Between looks") >= n + 3 for beat, n in looks.items()))

    def wait_for(name, side):
        return wait_until(lambda: [row for row in project.records() if name in row[side]], what=name)

    rt.register("haunt", "shop.ghost", at=NEVER)
    wait_for("tasks", "failing")
    rt.unregister("haunt")
    wait_for("tasks", "recovered")
    wait_until(lambda: len(hook.requests) > len(project.records()))

    own_redis.kill()
    wait_for("store", "failing")
    own_redis.start()
    wait_until(lambda: project.records()[-1]["ok"])
    worker.terminate()
    wait_until(lambda: project.records()[-1]["failing"] == ["workers"])
    wait_until(lambda: len(hook.requests) > len(project.records()))

    changes = [row["failing"] for row in project.records()]
    assert changes.count(["tasks"]) == changes.count(["store"]) == 1
    assert all(before != after for before, after in pairwise(project.records()))
    assert sum("store" in row["recovered"] for row in project.records()) == 1
    delivered = dict(hook.requests)
    assert len(delivered) == len(hook.requests) - 1
    assert sorted(body["failing"] for body in delivered.values()) == sorted(changes)
    assert any("No worker knows shop.ghost" in body["text"] for body in delivered.values())
    assert not any("hunter2" in beat.logs() for beat in beats)


@pytest.mark.slow
def test_a_full_redis_is_announced_though_it_cannot_be_recorded(project, own_redis, deploy):
    rt = deploy(LISTENER)
    project.beat()
    project.wait_for_records(failing=["workers"])
    own_redis.client.config_set("maxmemory", 1)
    assert "maxmemory" in wait_for_check(rt, "store", "failure", "is full").advice
    wait_until(lambda: "store" in project.records()[-1]["failing"])
    own_redis.client.config_set("maxmemory", 0)
    wait_until(lambda: "store" in project.records()[-1]["recovered"])


def test_a_webhook_must_be_http(deploy):
    with pytest.raises(InvalidInput, match="routines_health_webhook: must start with http"):
        deploy(routines_health_webhook="example.com/hook").health()


def test_a_beat_that_stalls_after_its_look_announces_nothing_stale(project, deploy, monkeypatch):
    rt = deploy(LISTENER)
    slow, quick = (monitor.HealthMonitor(rt.store, rt.catalog, name) for name in ("slow", "quick"))

    def look_and_stall(store, catalog):
        monkeypatch.undo()
        health = monitor.check_health(store, catalog)
        store.upkeep.note_damage("something is gone")
        quick._look()
        quick._look()
        return health

    slow._look()
    slow._look()
    monkeypatch.setattr(monitor, "check_health", look_and_stall)
    slow._look()

    assert ["data" in record["failing"] for record in project.records()] == [False, True]
