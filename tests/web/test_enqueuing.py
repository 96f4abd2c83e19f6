"""Jobs on demand through the HTTP API, and on the pages."""

from tests.web.shop import MARKUP, READ_TOKEN, SECRET, bearer

REMINDER = {"task": "shop.report", "kwargs": {"token": SECRET}, "agent": "ada", "key": MARKUP, "delay": "3d"}


def test_the_api_enqueues_tasks_and_flows(client, rt, clock):
    id = client.post("/api/jobs", json=REMINDER).json()["job"]
    moved = client.post("/api/jobs", json=REMINDER | {"delay": 60, "replace": True})
    assert (moved.status_code, moved.json()["job"]) == (202, id)
    many = client.post("/api/jobs/batch", json={"jobs": [{"task": "shop.report", "args": [1]}] * 2})
    rt.flows.save("orders", steps=["fetch"])
    runs = [
        client.post(
            "/api/flows/orders/run", json={"agent": "cy", "delay": 5}, headers={"Idempotency-Key": "k"}
        )
        for _ in range(2)
    ]
    clock.advance(60)
    succeeded = {job.id for job in rt.jobs.list(state="succeeded")}
    assert succeeded == {id, *many.json()["jobs"], runs[0].json()["job"]} >= {runs[1].json()["job"]}
    assert (
        'routines_task_jobs_total{outcome="succeeded",task="shop.report"} 3.0' in client.get("/metrics").text
    )

    assert client.post("/api/jobs", json={"task": "os.system"}).status_code == 422
    bad = client.post("/api/jobs/batch", json={"jobs": [{"task": "shop.report", "dealy": 1}]})
    assert "did you mean 'delay'" in bad.json()["detail"]
    assert client.post("/api/jobs", json=REMINDER, headers=bearer(READ_TOKEN)).status_code == 403


def test_pages_show_a_job_that_is_to_come(client, rt, clock):
    id = client.post("/api/jobs", json=REMINDER).json()["job"]
    client.post("/api/routines/task:shop.report/pause").raise_for_status()
    paths = (f"/jobs/{id}", "/agents/ada", "/routines/task:shop.report", "/jobs?routine=task:shop.report")
    job, agent, task, listing = pages = [client.get(path).raise_for_status().text for path in paths]
    assert all(id in page and SECRET not in page and MARKUP not in page for page in pages)
    assert "Coming jobs" in agent
    assert "Coming jobs" in task
    assert "Resume" in task
    assert "token" in job
    assert "waiting" in listing
    clock.advance("4d")
    assert "Resume" in client.get("/routines/task:shop.report").text
    assert client.get("/").status_code == 200
