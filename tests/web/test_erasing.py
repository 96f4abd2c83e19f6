"""Erasure asks first, in the HTTP API and on the dashboard."""


def test_the_api_erases_only_with_the_id_repeated(rt, client):
    rt.agents.save("zebra")
    for body in (None, {}, {"confirm": "bo"}):
        assert client.post("/api/agents/zebra/erase", json=body).status_code == 422
    assert rt.agents.get("zebra")
    done = client.post("/api/agents/zebra/erase", json={"confirm": "zebra"})
    assert (done.json(), rt.agents.get("zebra")) == ({"agent": True, "routines": 0, "jobs": 0}, None)


def test_the_button_asks_and_then_leads_to_the_list(rt, tab):
    rt.agents.save("zebra")
    tab.open("/agents/zebra")
    tab.click("#actions [data-post$=erase]")
    tab.wait_for("#question", "Erase zebra")
    assert rt.agents.get("zebra")
    tab.wait_for("#confirm:enabled")
    tab.click("#confirm")
    tab.wait_for("h1", "Agents")
    tab.wait_for("#toast", "Erased")
    assert rt.agents.get("zebra") is None
