"""A stream of tiny plain tasks, whose acknowledgements and successes a worker sends along with others."""

import json
from collections import Counter

from tests.faults.shop import deploy, held, outcome, release, run_task, trail
from tests.harness import wait_until

# Every message counts as rapid, however slow the machine.
RAPID = """
from routines.worker import last_success
last_success._RAPID = 3600

@app.task(name="own", shared=False)
def own():
    record(what="own")
"""
NO_SUCCESS_IS_DUE = RAPID + "last_success._LOOK_EVERY = 3600\n"


def run_stream(project, count, task="plain", **fields):
    jobs = [run_task(project, f"{task}-{n}", task, args=[False], **fields) for n in range(count)]
    for job in jobs:
        project.wait_for_records(id=job)
    return jobs


def states(project, jobs):
    return Counter(project.rt.jobs.get(job).state for job in jobs)


def test_the_end_of_a_stream_is_recorded_and_acknowledged(project, redis_server):
    store = redis_server.client
    deploy(project, RAPID, broker_transport_options={"global_keyprefix": "shop:"})
    project.worker(concurrency=2)
    jobs = run_stream(project, 30)

    assert [outcome(project, job) for job in jobs] == [("succeeded", 1)] * 30
    assert [trail(project, job) for job in jobs] == [[("last", 1)]] * 30
    for job in (project.rt.jobs.get(id).details for id in jobs):
        assert json.loads(job.arguments) == {"args": [False], "kwargs": {}}
        assert [attempt.state for attempt in job.attempts] == ["succeeded"]
    wait_until(lambda: not store.keys("*unacked") + store.keys("*unacked_index"))


def test_a_success_is_recorded_before_any_other_task_runs_and_as_its_process_ends(project):
    deploy(project, NO_SUCCESS_IS_DUE)
    worker = project.worker(concurrency=1)
    jobs = run_stream(project, 3)
    assert states(project, jobs) == {"succeeded": 2, "running": 1}

    project.app.send_task("own")
    project.wait_for_records(what="own")
    assert states(project, jobs) == {"succeeded": 3}

    last = run_task(project, "last", "plain")
    project.wait_for_records(id=last)
    blocker = run_task(project, "blocker", "plain", args=[True])
    held(project, blocker)
    assert states(project, [last]) == {"succeeded": 1}

    release(project, blocker)
    worker.terminate()
    assert states(project, [blocker]) == {"succeeded": 1}


def test_a_success_that_would_run_again_if_lost_is_recorded_at_once(project):
    deploy(project, NO_SUCCESS_IS_DUE)
    project.worker(concurrency=1)
    assert [outcome(project, job) for job in run_stream(project, 3, "late")] == [("succeeded", 1)] * 3


def test_a_success_is_recorded_at_once_if_the_next_slot_would_take_it_for_an_overlap(project):
    rt = deploy(project, NO_SUCCESS_IS_DUE)
    project.worker(concurrency=1)
    rt.register("often", "plain", every=0.2)
    for _ in range(3):
        assert outcome(project, rt.run("often")) == ("succeeded", 1)
