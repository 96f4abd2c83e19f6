"""What is left of an attempt whose process is killed, on a real prefork worker."""

import pytest

from tests.faults.shop import deploy, outcome

SOURCE = """
import logging, time

def say_and_wait_until_saved(job):
    logging.getLogger("shop").warning("last words %d", job.attempt)
    while job.attempt == 1 and not rt.jobs.get(job.id).details.attempts[-1].log:
        time.sleep(0.05)

@rt.system("doomed", every="daily", start="2199-01-01T00:00Z", attempts=2)
def doomed(job):
    say_and_wait_until_saved(job)
    if job.attempt == 1:
        die()

@app.task(name="shop.doomed")
def doomed_task(customer):
    from routines import current_job
    say_and_wait_until_saved(current_job())
    die()

rt.allow(doomed_task)
"""


@pytest.mark.parametrize("start_method", ["fork", "spawn"])
def test_a_killed_attempt_keeps_its_last_lines_and_the_workers_log_names_the_job(project, start_method):
    deploy(project, SOURCE)
    _, worker = project.start(concurrency=2, start_method=start_method)
    rt = project.rt
    rt.agents.save("ada")
    rt.register("task", "shop.doomed", args=[7], agent="ada", at="2199-01-01T00:00Z")
    system, task = rt.run("system-doomed"), rt.run("task")
    assert (outcome(project, system), outcome(project, task)) == (("succeeded", 2), ("lost", 1))
    for id in (system, task):
        first = rt.jobs.require(id).details.attempts[0]
        assert (first.state, [line.message for line in first.log]) == ("lost", ["last words 1"])
        assert first.started_at < first.ended_at
    assert rt.jobs.require(task).details.arguments == '{"args": [7], "kwargs": {}}'
    assert f"[job={task} routine=task agent=ada] last words 1" in worker.logs()
