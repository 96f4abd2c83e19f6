"""Beats that are killed at the worst moment, or frozen."""

import pytest

from tests.faults.shop import LEASE, TICK, assert_each_slot_ran_once, deploy, outcome, repairs, watch_for
from tests.harness import wait_until

KILLS = """
from celery.signals import beat_init, before_task_publish
from routines.store.jobs import JobStore

def between_claim_and_publish(**_):
    if os.environ.get("DIE") == "before publish":
        die()

def mark_sent(self, sent, mark=JobStore.mark_sent):
    if sent["groups"] and os.environ.get("DIE") == "before mark":
        die()
    return mark(self, sent)

@beat_init.connect  # The test's own process imports this too, and must stay as it is for later tests.
def lay_traps(**_):
    before_task_publish.connect(between_claim_and_publish)
    JobStore.mark_sent = mark_sent
"""


def test_beats_killed_before_publish_and_before_mark_leave_every_job_run_once(project, redis_server):
    rt = deploy(project, KILLS)
    rt.flows.save("flow", every=0.1, steps=["last"], max_runs=1)
    rt.register("task", "plain", every=0.1, max_runs=1)

    def jobs():
        return [job for routine in ("flow-flow", "task") for job in rt.jobs.list(routine=routine)]

    for moment, messages in (("before publish", 0), ("before mark", 2)):
        assert project.beat(env={"DIE": moment}, wait=False).wait(60) == -9
        assert [job.state for job in jobs()] == ["unsent", "unsent"]
        assert redis_server.client.llen("celery") == messages

    project.beat()
    wait_until(lambda: redis_server.client.llen("celery") == 4)
    project.worker(pool="solo")
    wait_until(lambda: rt.counters().get("duplicate") == 2)

    assert [outcome(project, job.id) for job in jobs()] == [("succeeded", 1)] * 2
    assert sorted(row["id"] for row in project.records()) == sorted(job.id for job in jobs())
    assert repairs(project)["unsent job"] >= 2


@pytest.mark.slow
def test_one_of_two_beats_is_frozen_for_a_minute(project):
    deploy(project, TICK)
    frozen = project.beat(wait=False)
    project.start(pool="solo")
    frozen.wait_for_log("Routines is ready")
    project.wait_for_records()

    frozen.freeze()
    watch_for(project, 60 / LEASE)
    assert_each_slot_ran_once(project)
    frozen.thaw()

    wait_until(lambda: len(project.rt.store.roster.live(project.rt.store.roster.beats())) == 2)
    assert_each_slot_ran_once(project)
