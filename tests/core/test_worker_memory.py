"""A worker keeps nothing for each job that it has finished."""

SHOP = """
from celery.worker.control import inspect_command

@inspect_command()
def timers(state):
    return len(state.consumer.hub.timer)

@rt.system("each", cron="0 0 29 2 *", agents=lambda: range(1100))
def each(job):
    pass
"""


def test_the_time_limits_of_finished_jobs_are_dropped(project):
    rt = project.write(SHOP).rt
    _, worker = project.start()

    assert rt.jobs.wait(rt.run("system-each"), timeout=120).children == {"succeeded": 1100}

    (reply,) = project.app.control.broadcast("timers", reply=True, limit=1, timeout=30)
    assert reply[worker.node_name] < 550
