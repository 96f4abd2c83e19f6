"""Finding who was left out or waits, and serving them, on the pages."""

import re

import pytest

from routines import PermanentError
from routines.store import outcomes
from routines.web import slot_grid
from routines.web.pages.common import GLANCE
from tests.harness import wait_until
from tests.web.reading import words
from tests.web.shop import MARKUP, SECRET

pytestmark = pytest.mark.usefixtures("own_code")
ID = "system-digest"
PAGE = f"/routines/{ID}"


@pytest.fixture
def full(rt, clock, own_code):
    """The agents whose digest fails. It has failed twice for zed, and once for bob."""
    full = {"zed"}

    @rt.system("digest", cron="0 * * * *", per_agent=True, deadline="10m")
    def digest(job):
        if job.agent in full:
            raise PermanentError(f"{MARKUP} is full, password={SECRET}")

    rt.agents.save_many(["ada", "bob", "zed"])
    clock.advance("61m")
    full.add("bob")
    clock.advance("80m")
    return full


def owed(rt):
    return sorted(run.agent for run in rt.missing(ID))


def test_one_button_serves_those_left_out(rt, clock, tab, full):
    tab.open(PAGE)
    assert re.search(r"3 missing.*zed.*2 missing.*bob.*1 missing", tab.read("#served"), re.DOTALL)
    assert "ada" not in tab.read("#served")
    full.clear()
    tab.act("#served button")
    clock.advance()
    assert owed(rt) == []
    assert [rt.jobs.list(agent=id, state="succeeded").total for id in ("ada", "bob", "zed")] == [2, 2, 2]
    tab.update()
    assert "none missing" in tab.read("#served")


def test_serving_runs_only_the_slots_that_are_named(rt, clock, client):
    rt.register("report", "shop.report", cron="0 * * * *")
    rt.pause("report")
    clock.advance("190m")
    rt.resume("report")
    last, between, first = (run.slot for run in rt.missing("report"))
    body = {"slots": [first.isoformat(), last.isoformat()]}
    assert client.post("/api/routines/report/serve", json={"slots": [*body["slots"], "x"]}).status_code == 422
    assert client.post("/api/routines/report/serve", json=body).json() == {"count": 2}
    assert client.post("/api/routines/report/serve", json=body).status_code == 409
    clock.advance()
    assert [run.slot for run in rt.missing("report")] == [between]


def test_a_large_picture_is_drawn_in_the_background(client, full, monkeypatch):
    monkeypatch.setattr(slot_grid, "MOST_AT_ONCE", 2)
    monkeypatch.setattr(slot_grid, "AGENTS", 1)
    assert "takes a few seconds" in words(client, PAGE)
    wait_until(lambda: "the worst 1 of the 2 agents" in words(client, PAGE))


def test_a_large_fan_outs_few_failures_are_found_without_going_through_it(rt, full, monkeypatch):
    expected = list(rt.missing(ID))
    monkeypatch.setattr(outcomes, "_LARGE", 3)
    monkeypatch.setattr(outcomes, "_FEW_IN", 1)
    monkeypatch.delattr(outcomes.Outcomes, "of_children")
    assert list(rt.missing(ID)) == expected != []


def test_an_agent_is_served_from_its_page(rt, clock, tab, full):
    rt.pause(ID)
    clock.advance("1h")
    rt.resume(ID)
    full.clear()
    tab.open("/agents/bob")
    for reason in ("paused", "failed"):
        assert tab.read("#missing .state .badge") == reason
        tab.act("#missing button")
        clock.advance()
        tab.update()
    assert tab.read("#missing") is None
    assert owed(rt) == ["ada", "zed", "zed", "zed"]


def test_lists_of_missing_runs_are_safe_and_admit_their_bounds(client, clock, full, monkeypatch):
    texts = [client.get(path).text for path in ("/agents/zed", "/missing", f"/missing?routine={ID}")]
    assert all("is full" in page and SECRET not in page and MARKUP not in page for page in texts)
    link = re.search(r'href="(/missing[^"]*until[^"]*)" tabindex', client.get(PAGE).text)[1]
    assert "Missing runs 1 " in words(client, link.replace("&amp;", "&"))
    full.clear()
    monkeypatch.setitem(GLANCE, "slots", 10)
    clock.advance("20h")
    assert "zed 2 missing" in words(client, PAGE)
    assert "Older slots, or some of its routines, were not looked at" in words(client, "/agents/zed")
    assert "Missing runs 2 " in words(client, "/missing?agent=zed")


def test_a_deadline_is_waived_with_a_note(rt, tab, full):
    tab.open(PAGE)
    tab.click("#overdue button")
    tab.wait_for("#question", "with 3 missing runs for 2 agents?")
    tab.type("Sent by hand")
    tab.press("Enter")
    tab.wait_for("#waivers", "Sent by hand")
    assert (tab.read("#overdue"), tab.read("#served button"), owed(rt)) == (None, None, [])


def test_the_editor_has_a_deadline(rt, client):
    rt.register("report", "shop.report", every=60, deadline="6h")
    assert re.search(r'name="deadline"[^>]*value="6 ?h', client.get("/routines/report/edit").text)


def test_pages_say_who_waits_for_what(rt, clock, client):
    rt.limit("vendor", rate="1/h")
    rt.enqueue_many([{"task": "shop.report", "agent": "ada", "limits": ["vendor"]}] * 3)
    clock.advance(5)
    assert re.search(r"task:shop.report It waits .*2 in line", words(client, "/agents/ada"))
    assert "ada 100% 0 0 2" in words(client, "/workers")
    assert 'href="/workers/limit?agent=ada">2<' in client.get("/workers").text


def test_the_wait_between_attempts_is_not_the_workers_time(rt, clock, client):
    @rt.system("flaky", every="1d")
    def flaky(job):
        raise OSError("down")

    @rt.system("slow", every="1d")
    def slow(job):
        clock.jump(10)

    clock.advance()
    failed = rt.run("system-flaky")
    clock.advance("1m")
    rt.run("system-slow")
    clock.advance()
    assert rt.jobs.require(failed).attempts == 3
    assert "system-slow 100%" in words(client, "/workers")


def test_next_weeks_jobs_come_last(rt, clock):
    rt.flows.save("orders", steps=["fetch"])
    ended = rt.enqueue("shop.report")
    clock.advance()
    soon, later = (rt.enqueue("shop.report", delay=delay) for delay in (60, "7d"))
    flow = rt.flows.run("orders", delay="8d")
    expected = [soon, ended, flow, later]
    assert [job.id for job in rt.jobs.list()] == expected
    assert [rt.jobs.list(limit=1, offset=n).items[0].id for n in range(4)] == expected


def test_a_sources_count_leads_to_what_it_owns(rt, clock, client):
    rt.source("tenants", of="agents")(lambda: ["ada"])
    rt.agents.save("by-hand")
    clock.advance("2m")
    assert 'href="/sources/tenants">1 agent<' in client.get("/sources").text
    assert re.findall(r'href="/agents/([^"]+)"', client.get("/sources/tenants").text) == ["ada"]
    assert client.get("/sources/other").status_code == 404
