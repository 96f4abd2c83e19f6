"""Jobs that hang on a real worker, while their slots are skipped."""

from tests.harness import wait_until
from tests.operating.checks import check, wait_for_check

HANGS = """
@rt.step("hang")
def hang(job, items):
    time.sleep(600)
"""


def test_health_names_a_plain_task_that_hangs_and_a_flow_past_its_timeout(project, deploy):
    deploy(HANGS, routines_stall_after=2)
    rt = project.rt
    project.start(pool="threads", concurrency=4)
    rt.register("stuck", "shop.report", args=[600], every=0.5)
    rt.register("slow", "shop.report", args=[600], every="1d")
    rt.run("slow")
    rt.flows.save("late", every=0.5, steps=["hang"], timeout=0.2)
    rt.flows.save("patient", every=0.5, steps=["hang"])
    wait_until(lambda: rt.jobs.list(state="running").total == 4)
    ids = {job.routine: job.id for job in rt.jobs.list(state="running")}

    wait_for_check(rt, "jobs", "failure", f"Job {ids['stuck']} of stuck")
    found = wait_for_check(rt, "jobs", "failure", f"Job {ids['flow-late']} of flow-late")
    assert "past its timeout" in found.message
    assert "keeps later slots from running" in found.message
    assert found.message.count("Job ") == 2

    for routine in ("stuck", "flow-late"):
        rt.pause(routine)
        rt.jobs.cancel(ids[routine])
    found = check(rt, "jobs")  # A cancel stops neither of them, and they keep their locks.
    assert (found.level, found.message.count("though it is cancelled")) == ("failure", 2)
    assert "--terminate" in found.advice
