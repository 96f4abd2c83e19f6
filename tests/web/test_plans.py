"""Plans and `set_limit` in the HTTP API and on the dashboard."""

import pytest


@pytest.fixture(autouse=True)
def limits(rt, own_code):
    rt.limit("vendor", rate="5/s")
    rt.limit("syncs", running=1, per_agent=True)


def test_a_limit_is_set_and_reset(rt, client):
    assert client.put("/api/limits/vendor", json={"rate": "2/s"}).json() == {"changed": True}
    assert client.get("/api/limits").json()["items"][1]["set_to"] == {"rate": "2/s"}
    assert "set by hand" in client.get("/workers").text
    for body in ({}, {"running": 0}, {"rat": "1/s"}):
        assert client.put("/api/limits/vendor", json=body).status_code == 422
    assert client.delete("/api/limits/vendor").json() == {"changed": True}
    assert [change.action for change in rt.audit()] == ["limit set"] * 2


def test_a_plan_is_saved_and_shown(client):
    plan = {"weight": 3, "limits": {"syncs": {"running": 10}}}
    assert client.put("/api/agents/cy", json=plan).status_code == 201
    assert plan.items() <= client.get("/api/agents/cy").json().items()
    assert "10 at once" in client.get("/agents/cy").text


def test_a_limit_is_changed_on_the_workers_page(rt, tab):
    tab.open("/workers")
    tab.click("#limit-vendor button")
    tab.click("#ask [name=running]")
    tab.press("3")
    tab.click("#confirm")
    tab.wait_for("#limit-vendor", "3 at once and 5 starts")
    tab.act("#limit-vendor [data-method=DELETE]")
    assert rt.limits()[1].set_to is None


def test_a_flows_page_lists_its_items(rt, clock, client):
    rt.step("load", each=True)(lambda job, item: [1 / item])
    rt.flows.save("import", steps=["load"], attempts=1)
    id = rt.run("flow-import", items=[1, 0])
    clock.advance()
    page = client.get(f"/jobs/{id}").text
    assert all(text in page for text in ("By item", "load 1", "1 of 2 items did not succeed", "Retry"))
    (child,) = client.get(f"/api/jobs?parent={id}&state=failed").json()["items"]
    page = client.get(f"/jobs/{child['id']}").text
    assert ("load, for item 1" in page, "Run again" in page) == (True, False)
    assert "names the items" in rt.why("flow-import").advice
