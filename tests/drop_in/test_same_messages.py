"""One schedule under stock beat and under this one gives the same messages."""

import base64
import json
from datetime import UTC, datetime

import pytest
import redis
from kombu import compression, serialization

from tests.harness import wait_until

SHOP = """
import os, uuid
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from celery import Celery, Task, signals
from celery.beat import BeatLazyFunc, ScheduleEntry
from celery.schedules import BaseSchedule, crontab, schedule, solar
from kombu import Exchange, Queue

app = Celery("shop", broker=os.environ["BROKER"], backend=os.environ["BROKER"])
app.conf.timezone = "Asia/Tokyo"
app.conf.task_queues = [Queue("celery"), Queue("feeds", Exchange("news", "topic"), routing_key="feed.#")]
app.conf.task_routes = [{"shop.routed": {"queue": "mail", "priority": 6}, "far.*": {"queue": "far"}}]
if os.environ.get("OURS"):
    from routines import Routines
    Routines(app)

if os.environ.get("HOOKED"):
    def by_arguments(name, args, kwargs, options, **_):
        return {"queue": "odd"} if "odd" in args else None

    app.conf.task_routes.append(by_arguments)
    app.conf.task_send_sent_event = True

    @signals.before_task_publish.connect
    def trace(headers, properties, sender, **_):
        headers["trace"] = [sender, Decimal("1.5")]
        properties["app_id"] = "shop"

def task(name, **options):
    def run(*args, **kwargs):
        pass
    return app.task(run, name=f"shop.{name}", **options)

class Tenanted(Task):
    def apply_async(self, args=None, kwargs=None, **options):
        return super().apply_async(args, {**kwargs, "tenant": "ada"}, **options)

class Named(Task):
    def shadow_name(self, args, kwargs, options):
        return f"named-{args[0]}"

class Always(BaseSchedule):
    def is_due(self, last_run_at):
        return str(last_run_at.tzinfo) == "Asia/Tokyo", 1

plain = task("plain")
task("routed")
task("tenanted", base=Tenanted)
task("named", base=Named)
task("tuned", queue="slow", priority=3, ignore_result=True, time_limit=9, soft_time_limit=8, expires=3600)
task("pickled", serializer="pickle")

LONG_AGO = datetime(2020, 1, 1, tzinfo=UTC)
entries = {
    "number": {},
    "timedelta": {"schedule": timedelta(milliseconds=500)},
    "relative": {"schedule": schedule(1, relative=True)},
    "relative flag": {"schedule": 1, "relative": True},
    "crontab": {"schedule": crontab(0, 22, day_of_month="1-7", day_of_week="sat"), "last_run_at": LONG_AGO},
    "solar": {"schedule": solar("sunrise", 35.7, 139.7), "last_run_at": LONG_AGO},
    "custom": {"schedule": Always()},
    "values": {"args": ["it's", 'a "b"', "é\\n", 2**70, 1.5, None, [{"a": (1,)}], "x" * 2000]},
    "types": {"kwargs": {"at": LONG_AGO, "price": Decimal("1.10"), "id": uuid.UUID(int=1), "raw": b"1"}},
    "lazy": {"args": [BeatLazyFunc(pow, 2, 3)], "kwargs": {"n": BeatLazyFunc(len, "abc")}},
    "odd": {"args": ["odd"]},
    "queue": {"options": {"queue": "other", "priority": 9}},
    "expires": {"options": {"expires": 7200}},
    "headers": {"options": {"headers": {"tenant": "bob", "since": LONG_AGO}}},
    "limits": {"options": {"time_limit": 5, "soft_time_limit": 4, "shadow": "s", "ignore_result": True}},
    "topic": {"options": {"queue": "feeds", "routing_key": "feed.rss"}},
    "yaml": {"options": {"serializer": "yaml"}},
    "gzip": {"options": {"compression": "gzip"}},
    "countdown": {"options": {"countdown": 3600}},
    "link": {"options": {"link": plain.s(1), "link_error": plain.s(2), "delivery_mode": 1}},
    "unknown task": {"task": "far.away"},
    "overridden": {"task": "shop.tuned", "options": {"queue": "fast", "priority": 0, "expires": None}},
    **{name: {"task": f"shop.{name}"} for name in ("routed", "tenanted", "named", "tuned", "pickled")},
}
app.conf.beat_schedule = {
    name: {"task": "shop.plain", "schedule": 0.5, **entry, "args": [name, *entry.get("args", ())]}
    for name, entry in entries.items()
}
app.conf.beat_schedule["object"] = ScheduleEntry(task="shop.plain", schedule=0.5, args=["object"], app=app)
app.add_periodic_task(0.5, plain.s("signature").set(queue="other"), expires=3600)

@app.on_after_finalize.connect
def add_late(sender, **_):
    sender.add_periodic_task(0.5, plain.s("finalized"), name="finalized")

@signals.beat_init.connect
def add_at_start(sender, **_):
    sender.scheduler.add(name="added", task="shop.plain", schedule=0.5, args=["added"])
    assert sender.scheduler.schedule["added"].args == ["added"]
    sender.scheduler.add(name="seen", task="shop.plain", schedule=0.5, args=["seen"])
"""
ENTRIES = 32
FORMATS = {"application/json", "application/x-yaml", "application/x-python-serialize"}


def first_messages(client):
    """Return each entry's oldest message, less what differs between any two processes or moments."""
    found = {}
    for queue in client.scan_iter(_type="list"):
        for text in [] if queue.startswith(b"routines:") else client.lrange(queue, 0, -1):
            task_id = json.loads(text)["headers"]["id"]
            message = json.loads(text.decode().replace(task_id, "ID"))
            headers, body = message["headers"], base64.b64decode(message["body"])
            if method := headers.get("compression"):
                body = compression.decompress(body, method)
            body = serialization.loads(body, message["content-type"], message["content-encoding"], FORMATS)
            for field in ("expires", "eta"):
                if headers[field]:
                    moment = datetime.fromisoformat(headers[field])
                    hours = round((moment - datetime.now(UTC)).total_seconds() / 3600)
                    headers[field] = hours, moment.utcoffset()
            assert all([headers.pop("origin"), *map(message["properties"].pop, ["reply_to", "delivery_tag"])])
            found[body[0][0]] = message | {"body": body, "queue": queue}
    return found


@pytest.mark.parametrize("hooked", ["", "with a router, a publish signal and events"])
def test_both_schedulers_send_the_same_messages(project, redis_server, hooked):
    project.write(SHOP, prelude=False)
    urls = [redis_server.url.removesuffix("0") + database for database in "12"]
    for url, is_ours in zip(urls, ["", "yes"], strict=True):
        project.beat(
            "-s", f"state{is_ours}", env={"BROKER": url, "OURS": is_ours, "HOOKED": hooked}, wait=False
        )
    clients = [redis.Redis.from_url(url) for url in urls]
    wait_until(lambda: all(len(first_messages(client)) == ENTRIES for client in clients), interval=0.3)

    stock, ours = map(first_messages, clients)
    own_headers = {name: message["headers"].pop("routines") for name, message in ours.items()}
    for name, message in stock.items():
        assert ours[name] == message, name
    assert own_headers["tenanted"] == ["celery", "beat", "beat-tenanted", "ID"]
    assert own_headers["number"] == ["celery", "beat", "beat-number", "ID"]

    # Stock beat subscribes to each result, and never reads the replies.
    def unsubscribers():
        databases = {client["db"] for client in clients[0].client_list() if client["cmd"] == "unsubscribe"}
        return databases - {"0"}  # Earlier tests' connections to this server may still be open.

    assert wait_until(unsubscribers) == {"1"}
    assert "ERROR" not in project.processes[1].logs()
