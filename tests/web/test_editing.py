"""What the dashboard's form rests on: previews, partial changes, and who may edit what."""

import html
import re

import pytest

from routines.schedule.timing import RetriedTiming, Timing
from routines.web import editing
from tests.web.shop import READ_TOKEN, SECRET, bearer


@pytest.mark.parametrize(
    "timing",
    [
        {"every": "90m"},
        {"cron": "H 9 * * MON-FRI", "tz": "Asia/Tokyo"},
        {"rrule": "FREQ=WEEKLY;INTERVAL=2;BYDAY=TU", "start": "2100-03-16 09:00", "tz": "Europe/Berlin"},
        {"at": "2100-01-01T00:00Z"},
        {"every": "daily", "max_runs": 2},
        {"every": "daily", "enabled": False},
    ],
)
def test_a_preview_is_what_saving_gives(client, rt, clock, timing):
    def assert_it_is_true(preview):
        assert preview["slots"] == client.get("/api/routines/report/upcoming").json()
        assert preview["schedule"] == rt.get("report").schedule

    preview = client.post("/api/preview", json={"id": "report", **timing}).json()
    assert rt.get("report") is None
    rt.register("report", "shop.report", **timing)
    assert_it_is_true(preview)
    clock.advance("2h")
    assert_it_is_true(client.post("/api/preview", json={"id": "report", **timing}).json())


def test_a_change_keeps_the_fields_that_it_does_not_name(client, rt):
    kept = {"args": [2**63], "kwargs": {"token": SECRET}, "label": f"ftp://u:{SECRET}@h"}
    rt.register("report", "shop.report", every="hourly", queue="slow", options={"expires": 5}, **kept)
    changes = {"every": None, "cron": "0 9 * * *", "queue": None, "label": "ftp://***@h"}
    assert client.patch("/api/routines/report", json=changes).json() == {"outcome": "rescheduled"}
    routine = rt.get("report")
    assert {name: getattr(routine, name) for name in kept} == kept
    assert (routine.timing["cron"], routine.options) == ("0 9 * * *", {"expires": 5})

    steps = [{"use": "fetch", "headers": {"Cookie": SECRET}}]
    rt.flows.save("news", every="hourly", steps=steps, attempts=7)
    assert client.patch("/api/flows/news", json={"every": None}).is_success
    assert rt.flows.get("news").spec == {"id": "news", "attempts": 7, "steps": steps}
    assert client.patch("/api/flows/none", json={}).status_code == 404


@pytest.mark.parametrize(
    ("path", "body"), [("routines", {"task": "shop.report", "every": 60}), ("flows", {"steps": ["fetch"]})]
)
def test_creating_need_not_replace(client, path, body):
    answers = [client.put(f"/api/{path}/a", json=body, headers={"If-None-Match": "*"}) for _ in range(2)]
    assert [answer.status_code for answer in answers] == [201, 412]


@pytest.mark.parametrize(("kind", "declared"), [("routine", Timing), ("flow", RetriedTiming)])
def test_the_form_has_every_timing_field(client, kind, declared):
    fields = re.findall(r'name="(\w+)" data-type="\w+" data-timing', client.get(f"/new/{kind}").text)
    assert sorted(fields) == sorted(["enabled", *declared.__annotations__])


def test_what_code_owns_says_where_to_edit_it(client, shop, clock):
    clock.advance(1)
    text = html.unescape(client.get("/routines/system-digest").text)
    assert f'<code>@rt.system("digest")</code> in <code>{shop.module_name}</code>' in text
    assert "/edit" not in text
    assert client.get("/routines/system-digest/edit").status_code == 409
    refused = client.patch("/api/routines/system-digest", json={"every": 1})
    assert (refused.status_code, "Code owns it" in refused.text) == (422, True)
    assert client.get("/new/routine", headers=bearer(READ_TOKEN)).status_code == 403


def test_discarding_all_takes_only_what_was_shown(client, rt, clock):
    rt.backlogs.push("warm", ["a", "b"])
    clock.advance("1m")
    body = html.unescape(
        re.search(r'data-body="([^"]*)"[^>]*>Discard all 2<', client.get("/backlogs/warm").text)[1]
    )
    rt.backlogs.retry("warm", [rt.backlogs.dead("warm")[0].id])
    rt.backlogs.push("warm", range(8))
    clock.advance("10m")
    answer = client.post(
        "/api/backlogs/warm/discard", content=body, headers={"Content-Type": "application/json"}
    )
    assert (answer.json(), rt.backlogs.get("warm").dead) == ({"count": 1}, 9)
    assert rt.audit()[0].detail == "1 dead item"
    assert rt.backlogs.discard("warm", limit=2) == 2


@pytest.mark.parametrize("text", ["a\u00a0b", "東\u3000京", "🧑\u200d💻", "a\u200cb"])
def test_any_space_or_joiner_is_text(client, rt, text):
    rt.register("report", "shop.report", every=60, label=text)
    client.post("/api/routines/report/pause", json={"note": text}, headers={"X-Actor": text.encode()})
    routine = rt.get("report")
    assert (routine.label, routine.pause.note, routine.pause.by) == (text, text, f"{text} (api@testclient)")


@pytest.mark.parametrize("text", ["a\nb", "a\x1bb", "a\u202eb", "a\u2028b"])
def test_what_breaks_or_reorders_a_line_is_refused(client, text):
    assert client.post("/api/pause", json={"note": text}).status_code == 422


def test_a_stored_rule_fills_the_form_and_outlasts_a_change(client, rt):
    rule = {"rrule": "FREQ=WEEKLY;BYDAY=TU", "start": "2100-03-16 09:00", "exclude": ["2100-03-23"]}
    rt.register("report", "shop.report", tz="Europe/Berlin", **rule)
    assert client.patch("/api/routines/report", json={"label": "x"}).json() == {"outcome": "updated"}
    assert re.search(r'name="rrule"[^>]*>[^<]*FREQ=WEEKLY', client.get("/routines/report/edit").text)
    assert "<dd>2100-03-16T09:00:00</dd>" in client.get("/routines/report").text  # It is Berlin's, not UTC.


@pytest.fixture
def meanwhile(monkeypatch):
    """Changes that others make after a request has read what is stored, and before it writes."""
    changes, merge = [], editing._merge

    def merge_late(*arguments):
        if changes:
            changes.pop()()
        return merge(*arguments)

    monkeypatch.setattr(editing, "_merge", merge_late)
    return changes


def test_a_change_undoes_none_that_came_in_between(client, rt, meanwhile):
    rt.register("report", "shop.report", every=60)
    meanwhile.append(lambda: rt.register("report", "shop.report", every=90))
    assert client.patch("/api/routines/report", json={"label": "x"}).json() == {"outcome": "updated"}
    assert (rt.get("report").label, rt.get("report").timing["every"]) == ("x", 90)

    rt.flows.save("news", steps=["fetch"])
    meanwhile.append(lambda: rt.flows.save("news", steps=["fetch"] * 2))  # Its entry stays as it was.
    assert client.patch("/api/flows/news", json={"label": "x"}).is_success
    assert rt.flows.get("news").spec == {"id": "news", "label": "x", "steps": [{"use": "fetch"}] * 2}

    meanwhile.append(lambda: rt.flows.delete("news"))
    assert client.patch("/api/flows/news", json={"label": "y"}).status_code == 404
    assert rt.flows.get("news") is None

    meanwhile.append(lambda: rt.flows.save("news", steps=["fetch"], label="first"))
    answer = client.put("/api/flows/news", json={"steps": ["fetch"]}, headers={"If-None-Match": "*"})
    assert (answer.status_code, rt.get("flow-news").label) == (412, "first")


@pytest.mark.parametrize(
    ("path", "body"), [("routines", {"task": "shop.report", "every": 60}), ("flows", {"steps": ["fetch"]})]
)
def test_if_match_refuses_what_has_changed_since_it_was_read(client, clock, path, body):
    url = f"/api/{path}/a"
    assert client.put(url, json=body, headers={"If-Match": "*"}).status_code == 412
    client.put(url, json=body)
    as_read = {"If-Match": client.get(url).headers["ETag"]}
    clock.advance("2m")  # A run is no change.
    assert client.patch(url, json={"label": "first"}, headers=as_read).status_code == 200
    assert client.patch(url, json={"label": "second"}, headers=as_read).status_code == 412
    assert client.put(url, json=body, headers=as_read).status_code == 412


def test_an_edited_label_does_not_lose_its_secret_to_the_mask(client, rt):
    rt.register("report", "shop.report", every=60, label=f"ftp://u:{SECRET}@h")
    assert client.patch("/api/routines/report", json={"label": "see ftp://***@h"}).status_code == 422
    assert client.patch("/api/routines/report", json={"label": "*** urgent ***"}).is_success


def test_a_version_follows_secrets_and_cannot_be_worked_out_from_them(client, rt, redis_server):
    def version_with(token):
        rt.register("report", "shop.report", every=60, kwargs={"token": token})
        return client.get("/api/routines/report").headers["ETag"]

    first = version_with(SECRET)
    assert version_with("another") != first == version_with(SECRET)
    redis_server.client.flushall()
    assert version_with(SECRET) != first


def test_changes_have_the_fields_before_and_after_and_no_secret(client, rt, redis_server):
    rt.register("report", "shop.report", every=60, kwargs={"token": SECRET, "page": 1})
    rt.register("report", "shop.report", cron="0 9 * * *", kwargs={"token": SECRET * 2, "page": 2})
    rt.flows.save("news", steps=[{"use": "fetch", "url": f"https://a.invalid/?k={SECRET}"}])
    rt.flows.save("news", steps=[{"use": "fetch", "url": "https://b.invalid/"}, "fail"], label="x" * 400)
    rt.agents.save("ada", metadata={"plan": "free"})
    rt.agents.save("ada", metadata={"plan": "paid", "password": SECRET}, tz="Asia/Tokyo")
    agent, flow, routine = (change.detail.splitlines() for change in rt.audit()[::2])
    assert routine == [
        'every: "1 minute" → (none)',
        "kwargs.token: changed, in a part that is not shown",
        "kwargs.page: 1 → 2",
        'cron: (none) → "0 9 * * *"',
        'tz: (none) → "UTC"',
    ]
    assert flow[:2] == [
        'steps[0].url: "https://a.invalid/?***" → "https://b.invalid/"',
        'steps[1]: (none) → {"use": "fail"}',
    ]
    assert len(flow[2]) < 200
    assert agent == [
        'metadata.plan: "free" → "paid"',
        'metadata.password: (none) → "***"',
        'tz: (none) → "Asia/Tokyo"',
    ]
    assert "kwargs.page: 1 → 2" in client.get("/changes").text
    assert SECRET not in str(redis_server.client.lrange(rt.store.link.prefix + "audit", 0, -1))


@pytest.mark.parametrize(
    ("moment", "shown"),
    [
        ("2030-07-01T07:00:05.250Z", "2030-07-01 09:00:05.250"),
        ("2030-10-27T00:30Z", "2030-10-27 02:30"),
        ("2030-10-27T01:30Z", "2030-10-27 02:30+01:00"),
    ],
)
def test_a_moment_is_shown_on_its_agents_clock_and_reads_back_the_same(client, rt, moment, shown):
    rt.agents.save("ada", tz="Europe/Berlin")
    rt.register("report", "shop.report", at=moment, agent="ada")
    assert f'value="{shown}"' in client.get("/routines/report/edit?zone=Asia/Tokyo").text
    answer = client.patch("/api/routines/report", json={"at": shown, "tz": "Europe/Berlin"})
    assert answer.json() == {"outcome": "unchanged"}


def test_a_preview_knows_whether_a_past_slot_runs(client):
    for missed, runs in ((None, True), ("skip", False)):
        answer = client.post(
            "/api/preview", json={"id": "a", "at": "2020-01-01T00:00Z", "missed": missed}
        ).json()
        assert (answer["runs_at_once"], len(answer["slots"])) == (runs, runs)
