"""Health, with real beats and workers that fail in each way it should name."""

import json
import signal
from contextlib import suppress
from datetime import UTC, datetime

import psutil
import pytest

from routines import Conflict
from tests.harness import NEVER, RedisServer, wait_until
from tests.operating.checks import (
    PREFIX,
    check,
    wait_for_check,
    wait_for_health,
    wait_for_heartbeats,
    wait_for_verdict,
)

BACKLOG = """
@rt.backlog("warm")
def warm(job, item):
    pass
"""


def test_dead_and_frozen_processes_are_named(project, deploy):
    rt = deploy(BACKLOG)
    assert {check.name for check in rt.health().checks if check.level == "failure"} == {"beats", "workers"}
    rt.flows.save("news", every=0.2, steps=["make"])
    rt.backlogs.push("warm", [1])
    assert not rt.beat_health().ok
    wait_for_check(rt, "timers", "failure", "flow-news")
    wait_for_check(rt, "backlogs", "failure", "1 item waiting")

    beat, worker = project.start(pool="solo")
    wait_for_health(rt)
    wait_until(lambda: rt.beat_health().ok)
    assert not rt.beat_health("another-host").ok

    beat.freeze()
    worker.kill()
    wait_for_check(rt, "beats", "failure", "the last tick was")
    wait_for_check(rt, "workers", "failure")
    assert not rt.beat_health().ok


def test_streaks_and_unknown_tasks_fail_until_they_are_dealt_with(project, deploy):
    rt = deploy("@rt.system('digest', every=0.1, per_agent=True)\ndef digest(job): pass")
    rt.flows.save("broken", every=0.1, steps=["boom"])
    rt.register("haunt", "shop.ghost", every="daily")
    project.start(pool="solo")
    wait_for_check(rt, "tasks", "failure", "No worker knows shop.ghost")
    wait_for_check(rt, "failures", "failure", "no luck")
    wait_for_check(rt, "rejections", "failure", "no active agent")
    assert "agents save" in wait_for_verdict(rt, "system-digest", "rejected").advice

    rt.register("haunt", "shop.ghost", every="daily", enabled=False)
    wait_for_check(rt, "tasks", "ok")
    list(rt.store.upkeep.recount_targets())
    wait_for_check(rt, "tasks", "ok")
    rt.pause("flow-broken")
    rt.agents.save("ada")
    wait_for_health(rt)
    assert check(rt, "failures").level == "advice"


def test_a_stalled_queue_fails_and_a_deep_one_that_moves_does_not(project, deploy):
    rt = deploy()
    rt.register("slow", "shop.report", args=[0.1], overlap="allow", priority=3, at=NEVER)
    rt.flows.save("news", steps=["make"], overlap="allow")
    _, worker = project.start(concurrency=1, start_method="fork")  # Spawning adds a helper process.
    wait_for_health(rt)

    jobs = [rt.run("slow") for _ in range(80)]

    def stays_ok_to_job_45():
        ends = [job.ended_at for job in rt.jobs.list(routine="slow", state="succeeded")]
        levels = {check.name: check.level for check in rt.health().checks}
        # If the machine stalls the worker, the queue really stands still.
        if ends and (datetime.now(UTC) - max(ends)).total_seconds() < 2 and levels["workers"] == "ok":
            assert levels["queues"] == "ok"
        return rt.jobs.get(jobs[45]).ended_at

    wait_until(stays_ok_to_job_45, 60, interval=0.2)
    for job in jobs:
        with suppress(Conflict):
            rt.jobs.cancel(job)
    rt.jobs.wait(rt.run("slow"))  # It comes out after the messages of the cancelled jobs.

    wait_for_heartbeats(rt.store.roster.workers)
    wait_until(lambda: not any(report["active"] for report in rt.store.roster.workers().values()))
    (child,) = psutil.Process(worker.pid).children()
    child.send_signal(signal.SIGSTOP)
    rt.flows.run("news")
    wait_for_check(rt, "queues", "failure", "its workers are idle")
    assert project.app.control.ping(limit=1, timeout=20)
    assert rt.why("flow-news").verdict == "stalled"
    child.send_signal(signal.SIGCONT)
    wait_for_check(rt, "queues", "ok")


@pytest.mark.slow
def test_a_queue_behind_a_long_job_is_advice_before_it_is_a_failure(project, deploy):
    rt = deploy(routines_stall_after=8)
    rt.register("long", "shop.report", args=[60], overlap="allow", at=NEVER)
    project.worker(concurrency=1)
    rt.run("long")
    rt.run("long")
    wait_for_check(rt, "queues", "advice", "its workers are busy")
    wait_for_check(rt, "queues", "failure", "its workers are busy")


def test_a_broker_that_is_down_fails_until_the_job_is_sent(project, deploy, redis_server, tmp_path):
    with RedisServer(tmp_path) as broker:
        project.broker_url = broker.url
        rt = deploy(routines_url=redis_server.url)
        project.beat()
        broker.kill()
        rt.flows.save("once", at=datetime.now(UTC), steps=["make"])
        wait_for_check(rt, "broker", "failure", "the broker is unavailable")
        wait_for_verdict(rt, "flow-once", "unsent", "has not been sent: the broker is unavailable")
        broker.start()
        wait_for_check(rt, "broker", "ok")
        wait_for_check(rt, "queues", "failure", "No worker reads the queue 'celery'")


def test_lost_data_fails_then_fades_and_is_cleared_by_reconcile(project, deploy, redis_server, travel):
    rt = deploy()
    project.beat().wait_for_log("Routines is ready")
    redis_server.client.flushall()
    wait_for_check(rt, "data", "failure", "Redis lost its data")
    travel(rt, 3601)
    assert check(rt, "data").level == "advice"
    rt.store.link.clock = None
    rt.reconcile(apply=True)
    assert check(rt, "data").level == "ok"


@pytest.mark.slow
def test_each_deleted_key_heals_or_is_named(project, deploy, redis_server):
    rt, client = deploy(), redis_server.client
    named = {
        "agents": "data",
        "flows": "coverage",
        "jobs": "data",
        "meta": "data",
        "pauses": "data",
        "routines": "data",
    }

    def store():
        rt.agents.save("ada")
        rt.flows.save("news", every=0.2, steps=["make"], agent="ada")
        rt.register("report", "shop.report", every="daily")
        rt.pause("report")
        wait_until(lambda: client.hexists(PREFIX + "meta", "has_pauses"))

    def is_mended():
        rt.reconcile(apply=True)
        wait_for_heartbeats(rt.store.roster.beats)
        return rt.health().ok

    project.start(pool="solo")
    store()
    wait_for_verdict(rt, "flow-news", "ran")
    keys = sorted(key.removeprefix(PREFIX) for key in client.keys(PREFIX + "*"))
    assert {*named, "timers", "targets"} <= set(keys)
    for key in keys:
        client.delete(PREFIX + key)
        if key in named:
            wait_for_check(rt, named[key], "failure")
            wait_until(is_mended)
            store()
        wait_for_health(rt)
        wait_until(lambda: rt.store.listing.targets().get("shop.report") == 1, what=f"targets, after {key}")

    # Deleting the last paused routine empties the same key, and is no loss.
    rt.unregister("report")
    wait_for_heartbeats(rt.store.roster.beats)
    assert check(rt, "data").level == "ok"


def test_redis_settings_are_advice_even_where_config_is_refused(own_redis, deploy):
    rt, client = deploy(), own_redis.client
    assert (check(rt, "persistence").level, check(rt, "eviction").level) == ("ok", "ok")
    client.config_set("appendonly", "no")
    client.config_set("maxmemory-policy", "allkeys-lru")
    client.execute_command("ACL", "SETUSER", "default", "-config")
    assert check(rt, "persistence").level == check(rt, "eviction").level == "advice"
    assert "allkeys-lru" in check(rt, "eviction").message
    client.execute_command("ACL", "SETUSER", "default", "-info")
    assert "does not say" in check(rt, "eviction").message


def test_clocks_that_differ_or_went_back_are_reported(deploy, travel, redis_server):
    rt = deploy()
    travel(rt, 365 * 86_400)
    rt.flows.save("news", cron="0 * * * *", steps=["make"])
    rt.store.link.clock = None
    assert check(rt, "clock").level == "failure"
    rt.reconcile(apply=True)
    assert check(rt, "clock").level == "ok"

    travel(rt, 0)  # The clock stands still, so that the report stays fresh.
    seen = rt.store.link.now()
    redis_server.client.hset(PREFIX + "beats", "b", json.dumps({"host": "far", "seen": seen, "skew": 90_000}))
    assert check(rt, "clock").message == "The clock of far is 1 minute 30 seconds ahead of Redis's."


def test_a_key_of_the_wrong_type_fails_its_check_alone(deploy, redis_server):
    rt = deploy()
    redis_server.client.set(PREFIX + "damage", "oops")
    assert (check(rt, "data").level, check(rt, "coverage").level) == ("failure", "ok")


def test_health_and_why_write_nothing(deploy, own_redis):
    rt = deploy(BACKLOG)
    rt.flows.save("news", every="daily", steps=["make"])
    rt.flows.run("news")
    rt.backlogs.push("warm", [1])
    own_redis.client.execute_command("ACL", "SETUSER", "default", "-@write")
    assert len(rt.health().checks) > 10
    assert "cannot be read" not in str(rt.health())
    assert rt.why("flow-news").verdict == "stalled"
