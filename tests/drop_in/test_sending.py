"""Sending in apps with unusual brokers, schedulers and entries."""

import json

import pytest
from celery.beat import Scheduler

from routines_beat import RoutinesScheduler
from tests.harness import RabbitMQServer, wait_until
from tests.harness.ports import free_port

SHOP = """
@app.task(name="report")
def report(*args):
    pass

rt.allow(report)
"""


def run(rt, **fields):
    rt.register("report", "report", every="weekly", **fields)
    return rt.store.history.read([rt.run("report")])[0]


def broker_check(rt):
    return next(check for check in rt.health().checks if check.name == "broker")


def test_a_message_that_cannot_be_made_is_logged_and_fails_health_until_a_pause(project, caplog):
    rt = project.write(SHOP).rt
    assert broker_check(rt).level == "ok"

    assert run(rt, options={"serializer": "unheard-of"})["state"] == "failed"
    assert "The message of report could not be made" in caplog.text
    assert broker_check(rt).level == "failure"
    assert "unheard-of" in broker_check(rt).message
    rt.pause("report")
    assert broker_check(rt).level == "ok"


def test_entries_pass_through_apply_entry_which_hides_no_error(project, redis_server, monkeypatch):
    original, seen = Scheduler.apply_entry, []

    def hook(scheduler, entry, **kwargs):
        seen.append((entry.name, entry.schedule.seconds, sorted(entry.options["headers"])))
        entry.options["headers"]["check-in"] = len(seen)
        original(scheduler, entry, **kwargs)

    monkeypatch.setattr(Scheduler, "apply_entry", hook)
    rt = project.write(SHOP).rt
    scheduler = RoutinesScheduler(project.app)
    scheduler.add(name="good", task="report", schedule=60, options={"headers": {"own": 1}})
    scheduler.add(name="bad", task="report", schedule=60, args=[object()])

    states = [rt.jobs.get(rt.run(id)).state for id in ("beat-good", "beat-good", "beat-bad")]
    run(rt)

    assert states == ["queued", "queued", "failed"]
    assert seen[0] == seen[1] == ("good", 60, ["own", "routines"])
    assert seen[3] == ("report", 7 * 86_400, ["routines"])
    texts = redis_server.client.rpop("celery", 9)
    assert [json.loads(text)["headers"]["check-in"] for text in texts] == [1, 2, 4]


def test_scheduler_add_changes_the_task_of_an_entry_with_options(project, redis_server):
    rt = project.write(SHOP).rt
    scheduler = RoutinesScheduler(project.app)
    for task in ("old", "new"):
        scheduler.add(name="entry", task=task, schedule=60, options={"queue": "mail"})
        rt.run("beat-entry")
        assert json.loads(redis_server.client.rpop("mail"))["headers"]["task"] == task


def test_a_task_may_change_settings_for_its_own_message(project, redis_server):
    rt = project.write(
        SHOP
        + """
class Tenanted(app.Task):
    def apply_async(self, args, *rest, **options):
        app.conf.task_default_queue = args[0]
        try:
            return super().apply_async(args, *rest, **options)
        finally:
            app.conf.task_default_queue = "celery"

@app.task(name="tenanted", base=Tenanted)
def tenanted(tenant): ...

rt.allow(tenanted)
"""
    ).rt
    tasks = ["report", "tenanted"] * 3
    rt.register_many({"id": n, "task": task, "args": [f"t{n}"], "at": 1} for n, task in enumerate(tasks))
    project.beat()
    wait_until(lambda: rt.jobs.counts().get("queued") == 6)
    assert [redis_server.client.llen(queue) for queue in ("celery", "t1", "t3", "t5")] == [3, 1, 1, 1]


def test_one_odd_job_holds_up_no_other_of_its_burst(project, redis_server):
    source = """
from kombu import Exchange
entries = {f"good-{n}": {} for n in range(30)} | {
    "declares": {"options": {"exchange": "celery", "routing_key": "celery", "declare": [Exchange("celery")]}},
    "no queue": {"options": {"queue": "taken"}},
}
app.conf.beat_schedule = {name: {"task": "report", "schedule": 0.5, **more} for name, more in entries.items()}
"""
    rt = project.write(SHOP + source, task_send_sent_event=True, event_serializer="unheard-of").rt
    redis_server.client.set("taken", "by a cache")
    project.beat()

    for name in ("good-0", "good-29", "declares"):
        wait_until(lambda name=name: rt.jobs.list(routine=f"beat-{name}", state="queued").items)
    failed = wait_until(lambda: rt.jobs.list(routine="beat-no queue", state="failed").items)
    assert "another type" in failed[0].error


def test_the_store_learns_of_broadcasts_and_countdowns(project):
    queues = """
from kombu import Exchange, Queue
from kombu.common import Broadcast
app.conf.task_queues = [Queue("celery"), Broadcast("all"), Queue("feeds", Exchange("news", "topic"), "feed")]
"""
    rt = project.write(SHOP + queues).rt
    broadcast, topic = (run(rt, overlap="allow", queue=queue) for queue in ("all", "feeds"))
    rt.app.conf.beat_schedule = {"later": {"task": "report", "schedule": 60, "options": {"countdown": 600}}}
    rt.catalog.forget_beat_schedule()
    (later,) = rt.store.history.read([rt.run("beat-later")])

    assert (broadcast["queue"], broadcast["broadcast"]) == ("all", True)
    assert (topic["queue"], topic.get("broadcast"), topic.get("eta")) == ("feeds", None, None)
    assert later["eta"] - later["created"] == pytest.approx(600_000, abs=30_000)


@pytest.mark.parametrize(("key", "is_broadcast"), [("feed.rss", True), ("feed.atom", None)])
def test_a_topic_that_reaches_two_queues_is_a_broadcast(project, key, is_broadcast):
    queues = """
from kombu import Exchange, Queue
news = Exchange("news", "topic")
app.conf.task_queues = [Queue("feeds", news, "feed.#"), Queue("rss", news, "*.rss")]
"""
    job = run(project.write(SHOP + queues).rt, queue="feeds", options={"routing_key": key})

    assert (job["queue"], job.get("broadcast")) == ("feeds", is_broadcast)


@pytest.mark.parametrize("broker", ["redis://127.0.0.1:{dead}/0;{live}", "sqla+sqlite:///{folder}/broker.db"])
def test_other_brokers_get_the_message(project, redis_server, broker):
    project.broker_url = broker.format(dead=free_port(), live=redis_server.url, folder=project.folder)
    rt = project.write(SHOP, routines_url=redis_server.url).rt

    assert run(rt)["state"] == "queued"
    assert rt.sender.depth("celery") == 1


@pytest.mark.slow
@pytest.mark.skipif(not RabbitMQServer.program, reason="rabbitmq-server is not installed")
def test_the_next_rabbitmq_is_tried_when_the_first_is_dead(project, redis_server, tmp_path):
    with RabbitMQServer(tmp_path) as server:
        project.broker_url = f"amqp://127.0.0.1:{free_port()}//;{server.url}"
        rt = project.write(SHOP, routines_url=redis_server.url).rt

        assert run(rt)["state"] == "queued"
        wait_until(lambda: rt.sender.depth("celery") == 1)
        assert rt.sender.depth("absent") == 0


def test_protocol_1_is_refused_at_start(project, caplog):
    with pytest.raises(SystemExit):
        RoutinesScheduler(project.write(SHOP, task_protocol=1).app)
    assert "task_protocol" in caplog.text


def test_a_group_and_a_clash_of_unnamed_entries_are_named(project):
    entries = """
from celery import group
app.add_periodic_task(10, group(report.s(1), report.s(2)), name="both")
for seconds in (10, 20):
    app.add_periodic_task(seconds, report.s("clash"))
    app.add_periodic_task(30, report.s("same"))
"""
    usable, problems = project.write(SHOP + entries).rt.catalog.beat_schedule

    group, clash = problems.values()
    assert "no beat can send a group" in group
    assert "'both'" in group
    assert "report('clash') twice" in clash
    assert {"beat-report('clash')", "beat-report('same')"} <= usable.keys()


@pytest.mark.parametrize("base", ["celery.beat import Scheduler", "routines_beat import RoutinesScheduler"])
def test_the_apps_own_scheduler_is_used_or_refused_but_never_replaced(project, base):
    project.write(
        f"""
from {base} as Base

class Tenants(Base):
    def apply_entry(self, entry, producer=None):
        record(entry=entry.name)

app.conf.beat_schedule = {{"report": {{"task": "report", "schedule": 0.1}}}}
""",
        beat_scheduler="shop:Tenants",
    )
    beat = project.beat(wait=False)

    if "Routines" in base:
        assert project.wait_for_records(entry="report")
    else:
        assert beat.wait() == 2
        assert "would stop every schedule that Tenants keeps outside beat_schedule" in beat.logs()
        assert not project.records()


OWN_TABLE = """
from celery.beat import Scheduler
from celery.signals import before_task_publish

class Table(Scheduler):
    def setup_schedule(self):
        self.merge_inplace({**self.app.conf.beat_schedule, "row": {"task": "row", "schedule": 0.1}})

app.conf.beat_schedule = {"entry": {"task": "entry", "schedule": 0.1}}

@before_task_publish.connect
def note(sender, **_):
    record(task=sender, pid=os.getpid())
"""


def test_the_apps_own_beat_runs_beside_ours_as_the_error_advises_and_no_entry_is_sent_twice(project):
    project.write(OWN_TABLE, beat_scheduler="shop:Table")
    theirs = project.beat("-S", "shop:Table")
    project.wait_for_records(task="entry", pid=theirs.pid)  # Nothing stops before ours has taken it on.

    ours = project.beat("-S", "routines")
    project.wait_for_records(task="entry", pid=ours.pid)
    before = len(project.records())
    project.wait_for_records(len(project.records(task="row")) + 5, task="row")

    senders = {(row["task"], row["pid"]) for row in project.records()[before:]}
    assert senders == {("row", theirs.pid), ("entry", ours.pid)}
