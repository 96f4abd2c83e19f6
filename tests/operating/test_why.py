"""Each answer that `why` gives, from slots that real beats and workers dealt with."""

import re
import shlex
from datetime import UTC, datetime, timedelta

import pytest

from routines import NotFound
from tests.harness import wait_until
from tests.operating.checks import PREFIX, wait_for_verdict


def exactly(slot):
    """A whole second would stand for the last slot within it."""
    return slot if slot.microsecond else slot + timedelta(milliseconds=1)


def test_a_routine_through_an_outage_of_beats_and_then_of_workers(project, deploy):
    rt = deploy()
    rt.flows.save("my news", every=0.2, steps=["make"])
    id = "flow-my news"
    first = rt.get(id).timer
    overdue = wait_for_verdict(rt, id, "overdue")
    assert "no beat is ticking" in overdue.summary
    assert "celery -A APP beat" in overdue.advice
    wait_until(lambda: rt.why(id).slot > first + timedelta(seconds=0.5))

    project.beat()
    skipped = wait_for_verdict(rt, id, "overlap", "which no worker reads")
    assert skipped.job.id in skipped.summary
    assert "worker -Q celery" in skipped.advice
    assert rt.why(id, exactly(skipped.job.slot)).verdict == "stalled"
    second = first + timedelta(seconds=0.2)
    missed = rt.why(id, exactly(second))
    assert (missed.verdict, missed.slot) == ("missed", second)

    project.worker(pool="solo")
    ran = wait_for_verdict(rt, id, "ran")
    assert re.search(r"late, and succeeded", ran.summary)
    assert "Steps: make succeeded (1 item)." in ran.details
    assert "(missed)" in str(wait_until(lambda: rt.why(id, exactly(skipped.job.slot)).details))

    rt.pause(id, "the feed is down")
    paused = wait_for_verdict(rt, id, "paused", "the feed is down")
    assert "routines resume 'flow-my news'" in paused.advice

    # The command that it suggests does what it says.
    assert project.cli(*shlex.split(re.search(r"`routines (backfill.*?)`", missed.advice)[1])).returncode == 0
    wait_until(lambda: "as a backfill" in rt.why(id, exactly(missed.slot)).summary)


def test_slots_that_fail_wait_or_are_refused(project, deploy):
    rt = deploy("rt.allow('shop.old')")
    now = datetime.now(UTC)
    rt.register("old", "shop.old", at=now)
    rt = deploy(routines_flow_limit=1, routines_target_wait=1)
    rt.agents.save("bob", active=False)
    rt.flows.save("bobs", at=now, agent="bob", steps=["make"])
    rt.flows.save_many({"id": id, "at": now, "steps": ["boom"]} for id in "abcdef")
    rt.flows.save("jittery", at=now, jitter="300d", steps=["make"])
    rt.register("haunt", "shop.ghost", at=now)

    project.beat()
    wait_until(lambda: {rt.why(f"flow-{id}").verdict for id in "abcdef"} == {"stalled", "deferred"})
    assert "rt.allow('shop.old')" in wait_for_verdict(rt, "old", "denied").advice
    assert "agents save bob --active" in wait_for_verdict(rt, "flow-bobs", "inactive").advice
    assert "jitter" in wait_for_verdict(rt, "flow-jittery", "waiting").summary

    project.worker(pool="solo")
    failed = wait_for_verdict(rt, "flow-a", "failed", "no luck")
    assert f"jobs retry {failed.job.id}" in failed.advice
    assert "Deploy" in wait_for_verdict(rt, "haunt", "rejected", "unknown task").advice

    rt.register("long", "shop.report", args=[60], at=datetime.now(UTC))
    (job,) = rt.jobs.cancel(wait_for_verdict(rt, "long", "running").job.id)
    assert f"jobs cancel {job} --terminate" in rt.why("long").advice


def test_routines_with_no_slot_to_explain(deploy, redis_server):
    rt = deploy("@rt.system('digest', every='daily')\ndef digest(job): pass")
    rt.flows.save("hand", steps=["make"])
    rt.flows.save("off", every="daily", enabled=False, steps=["make"])
    rt.flows.save_many(
        {"id": id, "cron": "0 9 29 2 *", "tz": "Asia/Tokyo", "steps": ["make"]} for id in "abc"
    )
    redis_server.client.hset(PREFIX + "routines", "flow-b", "scribble")
    redis_server.client.hdel(PREFIX + "routines", "flow-c")
    verdicts = {
        "flow-hand": "manual",
        "flow-off": "disabled",
        "flow-a": "upcoming",
        "flow-b": "invalid",
        "flow-c": "invalid",
        "system-digest": "undeclared",
    }
    assert {id: rt.why(id).verdict for id in verdicts} == verdicts
    assert "No beat is ticking." in rt.why("flow-a").details
    assert rt.why("flow-a", "2096-02-29 09:00").slot == datetime(2096, 2, 29, tzinfo=UTC)
    assert rt.why("flow-a", "2001-01-01").verdict == "unknown"
    with pytest.raises(NotFound, match="did you mean 'flow-hand'"):
        rt.why("hand")


def test_a_run_whose_record_retention_has_deleted(project, deploy):
    rt = deploy(routines_keep_jobs_for=1, routines_retention_every=1)
    rt.flows.save("once", at=datetime.now(UTC), steps=["make"])
    project.start(pool="solo")
    assert wait_for_verdict(rt, "flow-once", "ran", "retention has deleted").job is None


def test_a_job_that_waits_behind_an_earlier_one(project, deploy):
    rt = deploy()
    rt.flows.save("news", every=0.2, steps=["make"], overlap="buffer", max_runs=2)
    project.beat()
    blocked = wait_for_verdict(rt, "flow-news", "blocked", "an earlier run of the same routine")
    assert "jobs list --routine flow-news" in blocked.advice


def test_a_full_redis_is_the_answer(own_redis, deploy):
    rt = deploy()
    rt.flows.save("news", every="daily", steps=["make"])
    own_redis.client.config_set("maxmemory", 1)
    answer = rt.why("flow-news")
    assert answer.verdict == "full"
    assert "maxmemory" in answer.advice
