"""What support staff read about one tenant, and about the sources and queues that serve it."""

import pytest

from routines import PermanentError
from routines.api import agent_slots
from tests.web.reading import badges, words
from tests.web.shop import SECRET
from tests.web.test_demand import report_in

pytestmark = pytest.mark.usefixtures("own_code")


def fail(job):
    raise PermanentError(f"no mailbox for {job.agent}")


@pytest.mark.parametrize("latest", [5, pytest.param(500, marks=pytest.mark.slow)])
def test_a_failed_digest_shows_however_many_jobs_came_since(client, rt, clock, monkeypatch, latest):
    monkeypatch.setattr(agent_slots, "LATEST_JOBS", latest)
    rt.system("digest", cron="0 9 * * *", per_agent=True)(fail)
    rt.agents.save("ada")
    clock.advance("10h")
    rt.register("busy", "shop.report", every=60, agent="ada")
    clock.advance(60 * (latest + 20))
    assert [run.state for run in rt.agents.schedules("ada")[0].recent] == ["failed"]
    assert "failed 2030-01-07 09:00:00 UTC PermanentError: no mailbox for ada" in words(client, "/agents/ada")


def test_runs_are_shown_on_the_agents_own_clock_too(tab, rt, clock):
    rt.agents.save("ada", tz="Asia/Tokyo")
    rt.system("digest", cron="0 8 * * *", per_agent=True, local=True)(lambda job: None)
    rt.register("report", "shop.report", cron="0 12 * * *", agent="ada")
    clock.advance("1d")
    rt.enqueue("shop.report", agent="ada", delay="2d")
    tab.open("/agents/ada")
    assert tab.read("#coming .time small") == "Thu 10 Jan, 09:00 in Asia/Tokyo"
    assert tab.read("#row-system-digest .time") == "in 23hWed 9 Jan, 08:00 in Asia/Tokyo"
    assert tab.read("#row-system-digest .wide small") == "Tue 8 Jan, 08:00 in Asia/Tokyo"
    tab.open("/routines/report")
    assert "04:00:00Tue 8 Jan, 21:00 in Asia/Tokyo" in tab.read("#coming li")


def test_a_new_agent_has_none_of_the_others_failures_or_skips(client, rt, clock):
    rt.system("digest", cron="0 * * * *", per_agent=True)(fail)
    rt.agents.save("ada")
    clock.advance("3h")
    rt.pause("system-digest")
    clock.advance("2h")
    rt.resume("system-digest")
    rt.agents.save("new")
    (theirs,), (own,) = rt.agents.schedules("ada"), rt.agents.schedules("new")
    assert (theirs.status, own.status, own.streaks) == ("degraded", "active", {})
    assert ([skip.count for skip in rt.agents.skips("ada")], rt.agents.skips("new")) == ([2], [])
    assert "failed" not in words(client, "/agents/new")

    rt.pause("system-digest")
    clock.advance("90m")
    rt.run("system-digest", agent="new")
    clock.advance("2h")
    assert [skip.count for skip in rt.agents.skips("new")] == [2]


def test_an_agents_bad_rows_are_on_its_page(client, rt, clock):
    tenants = [{"id": "ada"}, {"id": "bob"}, {"id": "cy"}]
    reports = [{"id": id, "task": "shop.report", "every": "daily", "agent": "bob"} for id in ("a", "b")]
    rt.source("tenants", of="agents")(lambda: tenants)
    rt.source("reports", of="routines")(lambda: reports)
    clock.advance("2m")
    tenants[0]["tz"], reports[0]["every"] = "Mars", "never"
    clock.advance("2m")
    assert "The row ada is bad, so the source tenants does not apply it: tz:" in words(client, "/agents/ada")
    for path in ("/agents/bob", "/routines/a"):
        assert "The row a is bad, so the source reports does not apply it: every:" in words(client, path)
    assert "is bad" not in words(client, "/agents/cy")
    reports.append({"id": "never-stored", "task": "shop.report", "cron": "daily at 9", "agent": "cy"})
    clock.advance("2m")
    assert "The row never-stored is bad" in words(client, "/agents/cy")


def test_a_filter_lists_the_agents_that_keep_failing(client, rt, clock):
    rt.agents.save_many(["fine", "owner", *(f"a{n}" for n in range(7))])
    rt.system("digest", every="hourly", agents=lambda: ["outside", *(f"a{n}" for n in range(7))])(fail)
    rt.flows.save("news", every="hourly", steps=["fail"], agent="owner")
    clock.advance("3h")
    failing = {agent.id: agent.failing for agent in rt.agents.list(status="failing")}
    assert (len(failing), failing["outside"], failing["owner"]) == (9, ["system-digest"], ["flow-news"])
    assert badges(client, "/agents?status=failing") == ["failing"] * 9
    assert badges(client, "/agents?search=fine") == ["active"]
    assert 'href="/agents?status=failing"' in client.get("/").text


def test_a_source_that_is_paused_or_overdue_does_not_read_as_synced(client, rt, clock):
    def shown():
        return words(client, "/sources").partition(" tenants ")[2].split()[0]

    rt.source("tenants", of="agents")(lambda: ["ada"])
    clock.advance("2m")
    assert shown() == "synced"
    clock.jump("6m")
    assert shown() == "overdue"
    rt.pause("system-source.tenants")
    assert shown() == "paused"
    rt.resume("system-source.tenants")
    clock.advance("2m")
    assert shown() == "synced"


def test_a_schedules_queue_is_marked_once_no_worker_reads_it(client, rt):
    rt.register("report", "shop.report", cron="0 3 * * *", queue="nightly")
    rt.register("off", "shop.report", cron="0 3 * * *", queue="unused", enabled=False)
    report_in(rt, "celery", "nightly")
    assert "unread" not in words(client, "/workers")
    assert 'data-unit="worker">1<' in client.get("/workers").text
    rt.store.roster.worker_leaves("worker")
    text = words(client, "/workers")
    assert ("nightly unread" in text, "report sends to it" in text, "unused" in text) == (True, True, False)


def test_words_match_apart_and_the_match_is_shown(client, rt):
    notes = "long " * 60
    rt.agents.save("7", metadata={"about": notes, "token": SECRET, "who": {"firm": f'{notes}"Müller" AG'}})
    rt.register("k3", "shop.report", every=60, label="Kunde 3 Zürich")
    rt.register("k4", "shop.report", every=60, label="Kunde 4 Bern")
    for search in ("kunde zurich", "zürich  k3 shop"):
        assert [routine.id for routine in rt.list(search=search)] == ["k3"]
    assert "Kunde 3 Zürich · shop.report" in words(client, "/routines?search=zurich shop")
    for search in ("ag muller", '"muller" 7'):
        assert '"Müller" AG' in words(client, f"/agents?search={search}").partition("firm: …")[2]
    assert rt.agents.list(search=f"muller {SECRET}").total == 0


def test_the_jobs_that_wait_for_a_limit_lead_to_their_agent(client, rt, clock):
    rt.limit("syncs", running=2, per_agent=True)
    rt.agents.save_many(["ada", "bob"])
    for agent, count in (("ada", 30), ("bob", 1)):
        for n in range(count):
            rt.flows.save(f"{agent}-{n}", cron="0 1 * * *", steps=["fetch"], agent=agent, limits=["syncs"])
    clock.advance("1h", workers=False)
    limits = client.get("/workers").text.partition('id="limits"')[2]
    assert '<a href="/workers/limit?limit=syncs&amp;agent=ada">ada: 28 waiting</a>' in limits
    assert ("bob" in limits, "More workers would not start" in limits) == (False, True)
    assert rt.jobs.list(agent="ada", state="blocked").total == rt.limits()[0].waiting == 28
