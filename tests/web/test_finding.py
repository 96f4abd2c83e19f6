"""Searches, filters and look-ups, in the Python API and on the pages."""

import re

import pytest
from celery import current_task

from routines.api.searching import STATUSES
from tests.web.shop import SECRET

CODER = "🧑\u200d💻"


def ids(page):
    return [record.id for record in page]


def rows(client, path):
    response = client.get(path)
    assert response.status_code == 200, response.text
    return re.findall(r"data-row>([^<]*)<", response.text)


def test_a_search_folds_case_and_accents_over_ids_labels_and_tasks(client, rt):
    rt.register("Café-1", "shop.report", every=60, args=["hidden"])
    rt.flows.save("a", steps=["fetch"], label=f"Frau\u00a0MÜLLER, Søren {CODER} ftp://u:{SECRET}@h")
    rt.flows.save("b", steps=["fetch"], label="東京\u3000Straße")
    for search, found in {
        "cafe": ["Café-1"],
        "cafe\u0301-": ["Café-1"],
        "Shop.rep": ["Café-1"],
        "müller": ["flow-a"],
        "frau muller, soren": ["flow-a"],
        CODER: ["flow-a"],
        "東京\u3000strasse": ["flow-b"],
        "hidden": [],
        SECRET: [],
    }.items():
        assert ids(rt.list(search=search)) == rows(client, f"/routines?search={search}") == found, search


def test_agents_are_found_by_id_metadata_and_status(client, rt):
    rt.agents.save("eu-Café", metadata={"token": SECRET})
    rt.agents.save("7", metadata={"owner": {"name": "Müller"}}, active=False)
    rt.agents.save("bob")
    rt.agents.pause("bob")
    for query, found in {
        "search=cafe": ["eu-Café"],
        "search=müller": ["7"],
        f"search={SECRET}": [],
        "status=active": ["eu-Café"],
        "status=inactive": ["7"],
        "status=paused&search=B": ["bob"],
    }.items():
        assert rows(client, f"/agents?{query}") == found, query


def test_each_status_filter_finds_exactly_the_routines_with_that_status(rt, clock):
    rt.agents.save_many(["ada", "bob", {"id": "cy", "active": False}])
    for agent in (None, "ada", "bob", "cy"):
        for name, fields in {
            "plain": {"every": "hourly"},
            "off": {"every": "hourly", "enabled": False},
            "manual": {},
            "once": {"at": rt.stats.now()},
            "failing": {"every": 60, "steps": ["fail"]},
            "held": {"every": "hourly"},
            "broken": {"every": "hourly"},
        }.items():
            rt.flows.save(f"{name}-{agent}", agent=agent, **{"steps": ["fetch"], **fields})
        rt.pause(f"flow-held-{agent}")
    rt.agents.pause("bob")
    clock.advance("4m")
    (stored,) = rt.store.timers.read(["flow-broken-ada"])
    rt.store.timers.flag("flow-broken-ada", stored, "it is damaged", park=True)
    assert {routine.status for routine in rt.list()} == set(STATUSES)

    for change in (rt.resume_all, rt.pause_all):
        change()
        everything = rt.list(order="id")
        for status in STATUSES:
            wanted = [routine for routine in everything if routine.status == status]
            assert ids(rt.list(status=status)) == ids(wanted), status
            assert ids(rt.list(status=status, agent="ada")) == [r.id for r in wanted if r.agent == "ada"]


def test_pages_in_order_of_id_neither_skip_nor_repeat(client, rt, clock):
    rt.register_many({"id": f"r{n:02}", "task": "shop.report", "every": 60} for n in range(40))
    first = rows(client, "/routines?order=id&kind=task")
    clock.advance(20)
    assert first + rows(client, "/routines?order=id&kind=task&offset=25") == [f"r{n:02}" for n in range(40)]


def test_next_up_looks_past_a_paused_agents_routines(client, rt):
    rt.agents.save("ada")
    rt.register_many({"id": f"r{n}", "task": "shop.report", "every": 1, "agent": "ada"} for n in range(140))
    rt.register("later", "shop.report", at="2100-01-01T00:00Z")
    rt.agents.pause("ada")
    assert ids(rt.next_up()) == rows(client, "/")
    assert ids(rt.next_up())[-1] == "later"


def test_everyone_who_has_paused_is_shown(client, rt):
    rt.agents.save("ada")
    rt.register("report", "shop.report", every="daily", agent="ada")
    notes = []
    for path in ("/api/routines/report", "/api/agents/ada", "/api"):
        for name in ("Ann", "Bob"):
            notes.append(f"{name} on {path}")
            client.post(f"{path}/pause", json={"note": notes[-1]}, headers={"X-Actor": name})
    page = client.get("/routines/report").text
    assert [note for note in notes if f"<q>{note}</q>" not in page] == []
    assert page.count("This lifts all 2 pauses") == 3
    assert "<q>Bob on /api/agents/ada</q>" in client.get("/agents/ada").text
    pauses = client.get("/api/routines/report").json()["pauses"]
    assert sorted(each["note"] for pause in pauses for each in (pause, *pause["also"])) == sorted(notes)


@pytest.mark.parametrize("shown", ["{}", " flow[{}] ", "Task routines.run_flow[{}] succeeded in 0.1s: [1]"])
def test_a_job_is_found_by_its_id_as_celery_shows_it(client, rt, shown):
    rt.flows.save("news", steps=["fetch"])
    job = rt.flows.run("news")
    assert client.get("/find-job", params={"id": shown.format(job.upper())}).url.path == f"/jobs/{job}"


def test_a_routines_failed_jobs_include_its_children(rt, clock):
    rt.agents.save_many(["ada", "bob"])
    clock.advance("2h")
    failed = rt.jobs.list(routine="system-digest", state="failed")
    assert {job.agent for job in failed} == {"bob"}
    assert failed.total == rt.jobs.list(routine="system-digest", state="partial").total >= 2


def test_an_agents_page_shows_its_share_of_schedules_and_its_skips(client, rt, clock):
    rt.agents.save_many(["ada", "bob"])
    rt.register("own", "shop.report", every="hourly", agent="ada")
    clock.advance("1h")
    rt.agents.pause("ada")
    clock.advance("2h")

    (ada,), (bob,) = rt.agents.schedules("ada"), rt.agents.schedules("bob")
    assert (ada.id, ada.status, ada.next_run) == ("system-digest", "paused", None)
    assert [run.state for run in ada.recent][:3] == ["skipped", "skipped", "succeeded"]
    assert (bob.next_run is not None, {run.state for run in bob.recent}) == (True, {"failed"})
    skips = {(skip.routine, skip.reason, skip.count) for skip in rt.agents.skips("ada")}
    assert skips == {("own", "paused", 2), ("system-digest", "paused", 2)}
    assert rt.agents.skips("bob") == []
    assert "system-digest: 2 slots, paused" in client.get("/agents/ada").text


def test_a_packs_task_id_leads_to_its_fan_out(client, rt, clock, monkeypatch):
    monkeypatch.setattr(rt.catalog.registry, "systems", {})
    task_ids = set()
    rt.system("sync", every="daily", per_agent=True, pack=3)(
        lambda job: task_ids.add(current_task.request.id)
    )
    rt.agents.save_many(range(6))
    parent = rt.run("system-sync")
    clock.advance()
    assert [client.get(f"/find-job?id=system-sync[{id}]").url.path for id in task_ids] == [
        f"/jobs/{parent}"
    ] * 2
