"""The HTTP API's calls."""

from datetime import UTC, datetime, timedelta
from decimal import Decimal
from urllib.parse import quote

import pytest
from starlette.testclient import TestClient

from routines.definitions.declarations import FLOW_FIELDS, ROUTINE_FIELDS
from routines.web import create_app
from routines.web.api.shapes import FlowBody, RoutineBody
from tests.web.shop import SECRET, TOKEN, bearer

REPORT = {"task": "shop.report", "every": "hourly"}


def test_bodies_have_the_fields_of_the_python_api():
    assert FlowBody.model_fields.keys() == FLOW_FIELDS
    assert RoutineBody.model_fields.keys() == ROUTINE_FIELDS


def test_put_is_idempotent_and_keeps_the_timer(client, clock):
    def put(**changes):
        response = client.put("/api/routines/report", json=REPORT | changes)
        next_run = client.get("/api/routines/report").json()["next_run"]
        return response.status_code, response.json()["outcome"], next_run

    status, outcome, first = put()
    assert (status, outcome) == (201, "created")
    clock.jump(1)
    assert put() == (200, "unchanged", first)
    assert put(args=[1]) == (200, "updated", first)
    assert put(every=None, cron="0 9 * * *") == (200, "rescheduled", "2030-01-07T09:00:00Z")
    assert [client.delete("/api/routines/report").json()["changed"] for _ in range(2)] == [True, False]


def test_a_rule_is_put_and_read_back_as_it_was_written(client):
    timing = {
        "rrule": "FREQ=WEEKLY",
        "start": "2030-01-08T09:00:00",
        "tz": "Asia/Tokyo",
        "exclude": ["2030-01-08"],
    }
    assert client.put("/api/routines/report", json={"task": "shop.report", **timing}).status_code == 201
    routine = client.get("/api/routines/report").json()
    assert (routine["timing"], routine["next_run"]) == (timing, "2030-01-15T00:00:00Z")


def test_a_whole_number_may_have_a_point(client, rt):
    assert client.put("/api/routines/report", json=REPORT | {"max_runs": 4.0, "priority": 2.0}).is_success
    assert repr((rt.get("report").timing["max_runs"], rt.get("report").options)) == "(4, {'priority': 2})"


@pytest.mark.parametrize("id", ["a/pause", "50% off", "a?b#c", "naïve 東京", "/", "a+b c"])
def test_any_id_fits_in_a_path(client, rt, id):
    path = f"/api/routines/{quote(id, safe='')}"
    assert client.put(path, json=REPORT).status_code == 201
    assert client.post(f"{path}/pause", json={"note": "later"}).json() == {"changed": True}
    assert client.get(path).json()["id"] == id
    assert rt.get(id).pause.note == "later"


@pytest.mark.parametrize(
    ("changes", "detail"),
    [
        ({"task": "os.system"}, "task: routines may not run 'os.system'"),
        ({"evry": 5}, "did you mean 'every'?"),
        ({"every": "hourl"}, "did you mean 'hourly'?"),
        ({"args": SECRET}, "args: input should be a valid list"),
        ({"every": True}, "every: must be seconds, a timedelta or a duration"),
        ({"agent": 7}, "agent: no agent is named '7'"),
        ({"id": "other"}, "id: differs"),
        ({"agent": "nobody"}, "agent: no agent is named"),
    ],
)
def test_bad_input_gets_one_line_and_stores_nothing(client, rt, changes, detail):
    response = client.put("/api/routines/report", json=REPORT | changes)
    assert response.status_code == 422
    assert detail in response.json()["detail"]
    assert SECRET not in response.text
    assert rt.get("report") is None


def test_input_that_a_call_does_not_take_is_refused(client, rt):
    assert "did you mean 'state'" in client.get("/api/jobs?status=failed").json()["detail"]
    assert client.post("/api/pause?agent=ada").status_code == 422
    assert rt.global_pause() is None
    rt.pause_all()
    assert client.post("/api/resume", json={"agent": "ada"}).status_code == 422
    assert client.post("/api/resume", json={}).json() == {"changed": True}


def test_values_that_json_lacks_break_no_list_and_survive_a_round_trip(client, rt):
    odd = [b"raw \xff", {"price": Decimal("1.10")}]
    rt.register("report", **REPORT, args=odd)
    rt.agents.save("ada", metadata={"odd": odd})
    for path in ("/api/routines", "/api/agents", "/routines/report", "/agents"):
        assert r"raw \\xff" in client.get(path).text, path
    shown = client.get("/api/routines/report").json()["args"]
    assert client.put("/api/routines/report", json=REPORT | {"args": shown}).json() == {
        "outcome": "unchanged"
    }


def test_a_flow_named_by_a_url_can_be_sent_back(client, rt):
    url = "https://a.invalid/feed?page=2"
    rt.flows.save(url, label=url, steps=["fetch"])
    path = f"/api/flows/{quote(url, safe='')}"
    assert client.put(path, json=client.get(path).json()["spec"]).json() == {"outcome": "unchanged"}


def test_lists_are_paged_searched_and_filtered(client, rt):
    rt.agents.save("ada")
    rt.register_many([{"id": f"Écho-{n}", "task": "shop.report", "cron": f"0 {n} * * *"} for n in (3, 2, 1)])
    rt.flows.save("echo", steps=["fetch"], agent="ada")
    rt.pause("Écho-2")

    def found(**query):
        page = client.get("/api/routines", params=query).json()
        return [routine["id"] for routine in page["items"]], page["total"]

    assert found(search="éCHO", limit=2) == (["Écho-1", "Écho-2"], 4)
    assert found(kind="task", offset=2) == (["Écho-3"], 3)
    assert found(kind="flow", search="cho") == found(agent="ada") == (["flow-echo"], 1)
    assert found(status="paused") == (["Écho-2"], 1)
    assert found(status="paused", agent="ada") == ([], 0)
    rt.pause_all()
    assert found(status="paused")[1] == 5
    assert found(status="paused", agent="ada") == (["flow-echo"], 1)
    assert client.get("/api/routines?limit=101").status_code == 422
    assert client.get("/api/jobs?offset=5001").status_code == 422


def test_a_flow_runs_fails_and_is_retried(client, clock):
    client.put("/api/flows/news", json={"steps": ["fetch", {"use": "fail"}]})
    job = client.post("/api/flows/news/run").json()["job"]
    assert client.post(f"/api/jobs/{job}/retry").status_code == 409
    clock.advance()
    steps = client.get(f"/api/jobs/{job}").json()["steps"]
    assert [(step["name"], step["state"]) for step in steps] == [("fetch", "succeeded"), ("fail", "failed")]

    again = client.post(f"/api/jobs/{job}/retry").json()["job"]
    assert client.post(f"/api/jobs/{again}/cancel").json() == {"count": 1}
    cancelled = client.get("/api/jobs?routine=flow-news&state=cancelled").json()["items"]
    assert [job["id"] for job in cancelled] == [again]
    assert client.delete("/api/flows/news").json() == {"changed": True}
    assert client.get("/api/flows/news").status_code == 404


def test_a_paused_agents_slots_are_explained(client, clock):
    client.put("/api/agents/ada", json={"metadata": {"plan": "pro"}})
    client.put("/api/routines/report", json=REPORT | {"agent": "ada"})
    client.post("/api/agents/ada/pause", json={"note": f"unpaid ftp://u:{SECRET}@h"})
    coming = client.get("/api/routines/report/upcoming?count=2").json()
    clock.advance_to(coming[1])
    (skip,) = client.get("/api/routines/report/skips").json()
    assert [skip["first"], skip["last"], skip["reason"]] == [*coming, "paused"]
    for path in ("routines/report", "routines/report/why", "routines/report/skips", "agents/ada", "changes"):
        assert "unpaid ftp://***@h" in client.get(f"/api/{path}").text, path
    assert client.post("/api/agents/ada/resume").json() == {"changed": True}
    assert client.delete("/api/agents/ada").status_code == 409
    assert client.delete("/api/agents/ada?with_routines=true").json() == {"changed": True}


def test_dead_items_are_listed_retried_and_discarded(client, clock):
    assert client.post("/api/backlogs/warm/items", json={"items": ["fine", "a", "b"]}).json() == {"count": 3}
    clock.advance(60)
    dead = client.get("/api/backlogs/warm/dead").json()["items"]
    assert sorted(item["item"] for item in dead) == ["a", "b"]
    assert client.post("/api/backlogs/warm/retry", json={"ids": [dead[0]["id"]]}).json() == {"count": 1}
    assert client.post("/api/backlogs/warm/discard", json={"id": ["x"]}).status_code == 422
    assert client.post("/api/backlogs/warm/discard").json() == {"count": 1}
    (backlog,) = client.get("/api/backlogs").json()["items"]
    assert (backlog["waiting"], backlog["dead"]) == (1, 0)


def hook(name, **more):
    return {
        "use": "fetch",
        "url": f"https://{name}.invalid/?k={SECRET}{name}",
        "headers": {"X-Token": name},
    } | more


@pytest.mark.parametrize(
    "edit",
    [
        pytest.param(lambda a, b: [a, b], id="same"),
        pytest.param(lambda a, b: [b, a], id="swapped"),
        pytest.param(lambda a, b: [b], id="one removed"),
        pytest.param(lambda a, b: [b, b], id="one copied"),
        pytest.param(lambda a, b: [{"use": "fail"}, a, b], id="one added"),
        pytest.param(lambda a, b: [a | {"note": "***bold***"}, b], id="one edited"),
        pytest.param(lambda a, b: [a, b | {"headers": {"X-Token": "new"}}], id="a new secret"),
    ],
)
def test_a_masked_flow_sent_back_keeps_its_secrets(client, rt, edit):
    rt.flows.save("news", every="hourly", steps=[hook("a"), hook("b")])
    response = client.get("/api/flows/news")
    assert SECRET not in response.text
    spec = response.json()["spec"]
    assert client.put("/api/flows/news", json=spec | {"steps": edit(*spec["steps"])}).status_code == 200
    assert rt.flows.get("news").steps == edit(hook("a"), hook("b"))


@pytest.mark.parametrize(
    ("id", "edit"),
    [
        pytest.param("copy", lambda a, b: [a, b], id="another flow"),
        pytest.param("news", lambda a, b: [b | {"note": "x"}, a | {"note": "x"}], id="moved and edited"),
        pytest.param("news", lambda a, b: [a | {"url": "https://a.invalid/x?***"}, b], id="edited around it"),
        pytest.param("news", lambda a, b: [a | {"url": "https://c.invalid/"}, b], id="another host"),
    ],
)
def test_a_mask_that_fits_no_secret_is_refused(client, rt, id, edit):
    rt.flows.save("news", steps=[hook("a"), hook("b")])
    steps = edit(*client.get("/api/flows/news").json()["steps"])
    response = client.put(f"/api/flows/{id}", json={"steps": steps})
    assert (response.status_code, response.json()["detail"][:16]) == (422, "steps: holds ***")
    assert [flow.steps for flow in rt.flows.list()] == [[hook("a"), hook("b")]]


def test_arguments_and_metadata_survive_a_round_trip(client, rt):
    stored = {"args": ["--token", SECRET], "kwargs": {"password": 7, "on": datetime(2030, 1, 1, tzinfo=UTC)}}
    rt.register("report", **REPORT, **stored)
    shown = client.get("/api/routines/report").json()
    assert shown["args"] == ["--token", "***"]
    body = REPORT | {"args": shown["args"], "kwargs": shown["kwargs"] | {"n": 1}}
    assert client.put("/api/routines/report", json=body).json() == {"outcome": "updated"}
    assert (rt.get("report").args, rt.get("report").kwargs) == (stored["args"], stored["kwargs"] | {"n": 1})

    rt.agents.save("ada", metadata={"api_key": SECRET})
    metadata = client.get("/api/agents/ada").json()["metadata"]
    assert client.put("/api/agents/ada", json={"metadata": metadata}).json() == {"outcome": "unchanged"}


def test_it_says_when_redis_is_down_and_recovers(project, own_redis):
    client = TestClient(create_app(project.rt, token=TOKEN), headers=bearer(TOKEN))
    own_redis.kill()
    for path in ("/", "/api/routines"):
        response = client.get(path)
        assert (response.status_code, "is unavailable" in response.text) == (503, True)
    assert client.get("/api/health").json()["ok"] is False
    assert "routines_store_up 0.0" in client.get("/metrics").text
    own_redis.start()
    assert client.get("/").status_code == 200


def test_who_was_missed_can_be_listed_backfilled_and_waived(rt, clock, client):
    start = clock.now + timedelta(seconds=10)
    rt.agents.save("ada")
    rt.register("late", "shop.report", every="10s", start=start, agent="ada", missed="all")
    clock.jump("30s")
    page = client.get(
        "/api/missing", params={"routine": "late", "agent": "ada", "until": str(start + timedelta(seconds=1))}
    )
    assert [(run["agent"], run["reason"]) for run in page.json()["items"]] == [("ada", "waiting")]
    assert client.get("/api/routines/late/why?agent=bob").status_code == 422
    slot = start.isoformat()
    assert client.post("/api/routines/late/waive", json={"slot": slot, "note": "no"}).json()["slots"] == 1
    plan = client.post("/api/routines/late/backfill", json={"start": slot, "dry_run": True}).json()
    assert (len(plan["waived"]), plan["jobs"], bool(plan["slots"])) == (1, [], True)
