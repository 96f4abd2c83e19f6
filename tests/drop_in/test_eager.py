"""A project's own tests, under `task_always_eager`."""

SHOP = """
@app.task(name="shop.report")
def report(number):
    job = current_job()
    record(what="report", routine=job and job.routine)
    return number

@rt.system("digest", every="daily", per_agent=True)
def digest(job):
    record(what="digest", agent=job.agent)

rt.allow(report)
"""


def test_eager_tasks_need_no_redis(project):
    project.broker_url = "memory://"
    module = project.write(SHOP, task_always_eager=True).module

    assert module.report.delay(3).get() == 3
    assert project.records() == [{"what": "report", "routine": None}]


def test_a_routine_that_is_run_eagerly_is_recorded(project):
    rt = project.write(SHOP, task_always_eager=True).rt
    rt.register("report", "shop.report", every="daily", args=[1])
    rt.agents.save_many(["ada", "bob"])
    rt.reconcile(apply=True)

    assert rt.jobs.get(rt.run("report")).state == "succeeded"
    assert project.records(what="report") == [{"what": "report", "routine": "report"}]
    assert rt.jobs.get(rt.run("system-digest")).state == "succeeded"
    assert sorted(row["agent"] for row in project.records(what="digest")) == ["ada", "bob"]


def test_an_enqueued_task_runs_eagerly_with_a_record(project):
    source = """
    @app.task(name="report")
    def report(value):
        record(value=value)

    rt.allow(report)
    """
    rt = project.write(source, task_always_eager=True).rt
    ids = [rt.enqueue("report", args=[value], agent="ada") for value in range(6)]

    assert [row["value"] for row in project.records()] == list(range(6))
    assert {rt.jobs.get(id).state for id in ids} == {"succeeded"}
