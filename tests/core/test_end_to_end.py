"""The main path, on a real beat and worker."""

SHOP = """
@rt.step("make")
def make(job, items, *, count: int = 2):
    return list(range(count))

@rt.step("keep")
def keep(job, items):
    record(what="flow", items=items, agent=job.agent, id=job.id)

@rt.system("digest", every=0.5, per_agent=True)
def digest(job):
    record(what="digest", agent=job.agent, slot=job.slot)

@rt.backlog("warm", batch=20)
def warm(job, item):
    record(what="item", item=item)

@app.task(name="shop.report")
def report(number):
    record(what="report", number=number, routine=current_job().routine)

rt.allow(report)
app.conf.beat_schedule = {"often": {"task": "shop.report", "schedule": 0.5, "args": [1]}}
"""


def test_every_kind_of_routine_runs_and_is_recorded(project):
    rt = project.write(SHOP).rt
    rt.agents.save_many(["ada", "cy"])
    rt.agents.save("bob", active=False)
    project.start()

    assert (
        rt.flows.save("news", every=0.5, agent="ada", steps=[{"use": "make", "count": 3}, "keep"])
        == "created"
    )
    assert rt.register("report-42", "shop.report", every=0.5, args=[42]) == "created"
    assert rt.backlogs.push("warm", range(50)) == 50

    run = project.wait_for_records(2, what="flow")[0]
    assert (run["items"], run["agent"]) == ([0, 1, 2], "ada")
    job = rt.jobs.wait(run["id"])
    assert (job.state, job.attempts, [step.items for step in job.steps]) == ("succeeded", 1, [3, 0])
    assert job.slot <= job.started_at <= job.ended_at

    project.wait_for_records(2, number=42, routine="report-42")
    project.wait_for_records(2, number=1, routine="beat-often")
    assert [row["item"] for row in project.wait_for_records(50, what="item")] == list(range(50))
    for agent in ("ada", "cy"):
        project.wait_for_records(2, what="digest", agent=agent)
    assert project.records(agent="bob") == []
    # A later fan-out may skip an agent whose job is still running.
    first = rt.jobs.wait(rt.jobs.list(routine="system-digest", limit=1000).items[-1].id)
    assert (first.state, first.children) == ("succeeded", {"succeeded": 2})
    assert rt.reconcile().findings == []
    assert not [name for name in rt.counters() if name.startswith("repair")]
