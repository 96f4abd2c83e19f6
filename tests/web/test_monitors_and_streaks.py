"""A failing agent is shown, and a monitor's URL is not."""

import pytest

from routines import PermanentError

URL = "https://monitor.invalid/hush"


@pytest.fixture
def watched(rt):
    vars(rt.settings)["ping_hosts"] = ("monitor.invalid",)
    rt.register("report", "shop.report", every="hourly", ping_url=URL)
    rt.flows.save("news", every="hourly", steps=["fetch"], ping_url=URL)


@pytest.mark.usefixtures("watched")
def test_no_page_and_no_reply_has_a_ping_url(client):
    routines = ["/routines", "/routines/report", "/routines/flow-news"]
    pages = [*routines, "/routines/report/edit", "/routines/flow-news/edit", "/changes", "/"]
    for path in [*pages, *(f"/api{path}" for path in [*routines, "/flows", "/flows/news"])]:
        reply = client.get(path)
        assert (reply.status_code, "hush" in reply.text) == (200, False), path
    assert client.get("/api/routines/report").json()["timing"]["ping_url"] == "***"


@pytest.mark.usefixtures("watched")
def test_an_edit_that_sends_the_mask_back_keeps_the_url(client, rt):
    change = {"every": "2h", "ping_url": "***"}
    assert client.post("/api/preview", json={"id": "report", **change}).status_code == 200
    for path, id in [("/api/routines/report", "report"), ("/api/flows/news", "flow-news")]:
        assert client.patch(path, json=change).json() == {"outcome": "rescheduled"}
        assert rt.get(id).timing["ping_url"] == URL


def test_an_agents_page_names_its_failures(client, rt, clock, monkeypatch):
    monkeypatch.setattr(rt.catalog.registry, "systems", {})
    rt.agents.save_many(["ada", "bob"])

    @rt.system("nightly", cron="0 1 * * *", per_agent=True)
    def nightly(job):
        if job.agent == "bob":
            raise PermanentError("no <card>")

    clock.advance()
    for _ in range(10):  # The shop has frequent schedules too.
        clock.jump("1d")
        clock.advance()
    assert "10 failed runs</a> in a row" in (page := client.get("/agents/bob").text)
    assert "no &lt;card&gt;" in page
    assert "in a row" not in client.get("/agents/ada").text
    assert "bob failed system-nightly 10 times" in client.get("/").text
