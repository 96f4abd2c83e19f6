"""Retrying, rerunning and running with items, over HTTP and on the pages."""

import pytest


@pytest.fixture
def failed(rt, clock):
    rt.flows.save("news", steps=["fetch", "fail"], attempts=1)
    id = rt.flows.run("news")
    clock.advance(60)
    return id


def test_a_double_click_makes_one_job(client, rt, clock, failed):
    for path in ("/api/routines/flow-news/run", f"/api/jobs/{failed}/retry", f"/api/jobs/{failed}/rerun"):
        first = client.post(path).json()["job"]
        clock.advance(0.2)
        assert client.post(path).json()["job"] == first
        clock.advance(60)
    assert len(clock.jobs("flow-news")) == 4


def test_a_run_takes_items_and_an_idempotency_key(client, rt, clock):
    rt.flows.save("news", steps=["fetch"])

    def run(key, items=(1,)):
        return client.post("/api/flows/news/run", json={"items": items}, headers={"Idempotency-Key": key})

    first = run("a").json()
    assert run("b").json() != first
    clock.advance(60)
    assert run("a").json() == first
    assert run("c", items="text").status_code == 422
    assert len(clock.jobs("flow-news")) == 2


def test_the_pages_show_the_count_first_and_link_both_ways(client, rt, clock, failed):
    assert "Retry 1 run<" in client.get("/retry-failures?routine=flow-news").text
    assert client.get(f"/api/jobs/{failed}/retry").json()["count"] == 1
    shown = client.post("/api/jobs/retry", json={"dry_run": True}).json()
    (again,) = client.post("/api/jobs/retry", json={"ended_by": shown["ended_by"]}).json()["jobs"]
    old, new = (client.get(f"/jobs/{id}").text for id in (failed, again))
    assert (f"/jobs/{again}" in old, f"/jobs/{failed}" in new, ">Retry<" in old) == (True, True, False)
    assert client.post(f"/api/jobs/{again}/cancel", json={"terminate": True}).json() == {"count": 1}


def test_a_bulk_retry_refuses_a_misspelt_routine(client, failed):
    answer = client.post("/api/jobs/retry", json={"routine": "flow-nesw"})
    assert (answer.status_code, "did you mean 'flow-news'" in answer.text) == (404, True)
