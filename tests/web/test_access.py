"""Tokens, sessions, cross-site requests and limits."""

import re
import time
from types import SimpleNamespace

import pytest
from celery import Celery
from starlette.applications import Starlette
from starlette.routing import Mount
from starlette.testclient import TestClient

from routines import InvalidInput, Routines
from routines.web import Viewer, create_app, tokens
from tests.harness.ports import free_port
from tests.web.shop import READ_TOKEN, TOKEN, bearer

SAME_SITE = {"Sec-Fetch-Site": "same-origin"}


def operations(web_app):
    paths = web_app.openapi()["paths"].items()
    return [(method, re.sub(r"\{\w+\}", "x", path)) for path, methods in paths for method in methods]


def test_everything_needs_a_token(web_app, stranger):
    others = ["/", "/routines", "/jobs/x", "/changes", "/metrics", "/api/openapi.json", "/api", "/unknown"]
    for method, path in [*operations(web_app), *(("get", path) for path in others)]:
        for headers in ({}, bearer("wrong"), bearer("")):
            assert stranger.request(method, path, headers=headers).status_code == 401, (method, path)


def test_the_read_only_token_changes_nothing(web_app, stranger, rt):
    for method, path in operations(web_app):
        status = stranger.request(method, path, headers=bearer(READ_TOKEN)).status_code
        assert status in ((200, 404) if method == "get" else (403,)), (method, path)
    assert rt.audit() == []
    assert "data-post" not in stranger.get("/routines/system-digest", headers=bearer(READ_TOKEN)).text


def test_a_link_signs_in_and_leaves_the_token_behind(stranger):
    response = stranger.get(f"/jobs?state=failed&token={TOKEN}")
    assert (response.status_code, response.headers["location"]) == (303, "/jobs?state=failed")
    cookie = response.headers["set-cookie"]
    assert "HttpOnly" in cookie
    assert TOKEN not in cookie
    assert stranger.get("/jobs").status_code == 200

    stranger.post("/sign-out", headers=SAME_SITE)
    assert stranger.get("/jobs").status_code == 401


def test_the_api_takes_no_token_in_its_url(stranger):
    assert stranger.get(f"/api/routines?token={TOKEN}").status_code == 401


def test_a_read_only_session_stays_read_only(stranger):
    stranger.get(f"/?token={READ_TOKEN}")
    assert stranger.get("/api/routines").status_code == 200
    assert stranger.post("/api/pause", headers=SAME_SITE).status_code == 403


def test_a_session_ends_with_time_an_edit_or_a_new_token(monkeypatch):
    keys = tokens.Tokens(TOKEN, None)
    session = keys.new_session(tokens.Viewer(True, "Zoë: ops"))
    assert keys.check_session(session, "a") == tokens.Viewer(True, "Zoë: ops")
    assert keys.check_session("9" + session, "a") is None
    assert tokens.Tokens("other", None).check_session(session, "a") is None
    later = time.time() + tokens.SESSION_SECONDS + 1
    monkeypatch.setattr(tokens.time, "time", lambda: later)
    assert keys.check_session(session, "a") is None


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        (SAME_SITE, 200),
        ({"Origin": "http://testserver"}, 200),
        ({}, 403),
        ({"Origin": "null"}, 403),
        ({"Origin": "http://testserver:9000"}, 403),
        ({"Sec-Fetch-Site": "same-site"}, 403),
        ({"Sec-Fetch-Site": "cross-site", "Origin": "http://testserver"}, 403),
    ],
)
def test_a_cookie_changes_things_only_from_the_dashboard(stranger, rt, headers, status):
    stranger.get(f"/?token={TOKEN}")
    assert stranger.post("/api/pause", headers=headers).status_code == status
    assert (rt.global_pause() is not None) == (status == 200)


@pytest.mark.parametrize(
    ("asked", "given"),
    [("/jobs", "/jobs"), ("//x.invalid", "/"), ("/\\x.invalid", "/"), ("http://x.invalid/", "/")],
)
def test_the_form_leads_only_to_the_dashboard(stranger, asked, given):
    response = stranger.post("/sign-in", data={"token": f" {TOKEN}\n", "next": asked}, headers=SAME_SITE)
    assert response.headers["location"] == given


def test_changes_are_recorded_with_who_made_them(stranger, client, rt):
    stranger.post("/sign-in", data={"token": TOKEN, "name": "Ada"}, headers=SAME_SITE)
    stranger.post("/api/pause", headers=SAME_SITE)
    client.post("/api/resume", headers={"X-Actor": "Zoë 東".encode()})
    client.put("/api/agents/cy", json={})
    assert [(change["by"], change["action"]) for change in client.get("/api/changes").json()["items"]] == [
        ("api@testclient", "agent created"),
        ("Zoë 東 (api@testclient)", "resume"),
        ("Ada (dashboard@testclient)", "pause"),
    ]


def test_guessing_is_limited_but_one_stale_token_is_not(monkeypatch):
    monkeypatch.setattr(tokens.time, "monotonic", lambda: 0)
    keys = tokens.Tokens(TOKEN, None)
    for guess in range(tokens.MOST_GUESSES):
        assert keys.check_token("stale", "scraper") is None
        assert keys.check_token(f"guess-{guess}", "guesser") is None
    assert keys.check_token(TOKEN, "scraper")
    with pytest.raises(tokens.HTTPException, match="429"):
        keys.check_token(TOKEN, "guesser")
    monkeypatch.setattr(tokens.time, "monotonic", lambda: 60)
    assert keys.check_token(TOKEN, "guesser")


def test_the_two_tokens_must_differ(shop):
    with pytest.raises(InvalidInput, match="must differ"):
        create_app(shop.rt, token=TOKEN, read_token=f"{TOKEN}\n")


def test_without_a_token_one_is_made(rt, caplog):
    browser = TestClient(create_app(rt))
    assert browser.get("/").status_code == 401
    assert browser.get("/" + re.search(r"\?token=\S+", caplog.text)[0]).status_code == 200


@pytest.mark.parametrize(
    ("body", "status"),
    [
        pytest.param(b'{"metadata": {"a": "%s"}}' % (b"x" * 2**20), 413, id="large"),
        pytest.param(iter([b" " * 2**19] * 3), 413, id="large, in chunks"),
        pytest.param(b'{"metadata": {"a": %s}}' % (b"[" * 200 + b"]" * 200), 422, id="deep"),
        pytest.param(b"[" * 100_000, 400, id="deeper"),
        (b'{"metadata": {"a": NaN}}', 400),
        (b'{"metadata": {"a": "\\ud800"}}', 400),
        (b'{"metadata": {"a": {"__type__": "x", "__value__": 1}}}', 422),
        (b"\xff", 400),
        (b"[]", 422),
        (b'\xef\xbb\xbf{\r\n"active": true\r\n}\r\n', 201),
    ],
)
def test_bodies_are_checked(client, rt, body, status):
    response = client.put("/api/agents/ada", content=body, headers={"Content-Type": "application/json"})
    assert response.status_code == status, response.text
    assert (rt.agents.get("ada") is not None) == (status == 201)


def test_it_mounts_under_a_prefix(rt):
    rt.register("a/b", "shop.report", every="hourly")
    # An app of its own: older FastAPI leaves the prefix out of a schema that was built before.
    browser = TestClient(Starlette(routes=[Mount("/ops/jobs", create_app(rt, token=TOKEN))]))
    assert browser.get("/ops/jobs/api/routines").status_code == 401
    page = browser.get(f"/ops/jobs/routines/a%2Fb?token={TOKEN}")
    assert page.url.raw_path == b"/ops/jobs/routines/a%2Fb"
    assert [cookie.path for cookie in browser.cookies.jar] == ["/ops/jobs/"]
    for link in set(re.findall(r'(?:href|src)="([^"#]+)"', page.text)):
        assert link.startswith("/ops/jobs/")
        assert browser.get(link).status_code == 200, link
    assert browser.get("/ops/jobs").status_code == 200
    assert browser.get("/ops/jobs/api/openapi.json").json()["servers"] == [{"url": "/ops/jobs"}]


def test_signed_in_users_carry_on_while_their_address_is_locked_out(rt, monkeypatch):
    monkeypatch.setattr(tokens, "time", SimpleNamespace(monotonic=lambda: 0, time=time.time))
    app = create_app(rt, token=TOKEN)
    user, other = TestClient(app), TestClient(app)
    user.get(f"/?token={TOKEN}")
    for guess in range(tokens.MOST_GUESSES):
        other.get("/api/stats", headers=bearer(f"guess-{guess}"))
    assert user.post("/api/pause", headers=SAME_SITE).status_code == 200
    refused = other.post("/sign-in", data={"token": TOKEN, "name": "Ada"}, headers=SAME_SITE)
    assert (refused.status_code, 'value="Ada"' in refused.text) == (429, True)
    assert user.get(f"/?token={TOKEN}").status_code == 200  # A bookmark.
    assert other.get(f"/?token={TOKEN}").status_code == 429
    from_another_server = tokens.Tokens(TOKEN, None).new_session(Viewer(True, "Bob"))
    assert other.get("/api/stats", headers={"Cookie": f"routines={from_another_server}"}).status_code == 200


def test_guessing_by_cookie_is_limited_and_keeps_nobody_from_signing_in(rt, monkeypatch):
    monkeypatch.setattr(tokens, "time", SimpleNamespace(monotonic=lambda: 0, time=time.time))
    browser = TestClient(create_app(rt, token=TOKEN))
    for guess in [*range(tokens.MOST_GUESSES), TOKEN]:
        cookie = tokens.Tokens(str(guess), None).new_session(Viewer(True, "a guess"))
        status = browser.get("/api/stats", headers={"Cookie": f"routines={cookie}"}).status_code
        assert status == (429 if guess == TOKEN else 401)
    assert browser.get(f"/?token={TOKEN}").status_code == 200


def test_the_cookie_is_secure_behind_any_tls_proxy(stranger):
    for headers, is_secure in (({}, False), ({"X-Forwarded-Proto": "https"}, True)):
        assert (
            "Secure" in stranger.get(f"/?token={TOKEN}", headers=headers).headers["set-cookie"]
        ) == is_secure


def user_of(request):
    name = request.cookies.get("user")
    return Viewer(can_write=name == "Ada", name=name) if name else None


async def async_user_of(request):
    return user_of(request)


@pytest.mark.parametrize("authenticate", [user_of, async_user_of])
def test_the_application_authenticates_its_own_users(rt, authenticate, caplog):
    app = create_app(rt, authenticate=authenticate)
    ada, bob, stranger = (TestClient(app, cookies=c) for c in ({"user": "Ada"}, {"user": "Bob"}, {}))
    assert "?token=" not in caplog.text
    assert "Sign in to the application" in stranger.get("/").text
    for headers in ({}, bearer(""), bearer("wrong")):
        assert stranger.get("/api/stats", headers=headers).status_code == 401
        assert ada.post("/api/pause", headers=headers).status_code == 403
    assert bob.get("/").status_code == 200
    assert bob.post("/api/pause", headers=SAME_SITE).status_code == 403
    assert ada.post("/api/session", json={"name": "Bob"}, headers=SAME_SITE).status_code == 409
    assert ada.post("/api/pause", headers=SAME_SITE | {"X-Actor": "Bob"}).status_code == 200
    assert rt.global_pause().by == "Ada (dashboard@testclient)"


def test_tokens_work_beside_the_applications_users_and_a_wrong_answer_admits_nobody(rt):
    program = TestClient(create_app(rt, token=TOKEN, authenticate=user_of), headers=bearer(TOKEN))
    assert program.post("/api/pause").status_code == 200
    with pytest.raises(TypeError, match="authenticate: must return"):
        TestClient(create_app(rt, authenticate=lambda request: True)).get("/")


def test_the_liveness_probe_needs_neither_a_token_nor_redis():
    rt = Routines(Celery(broker=f"redis://127.0.0.1:{free_port()}", set_as_current=False))
    probe = TestClient(create_app(rt, token=TOKEN))
    assert probe.get("/api/stats", headers=bearer(TOKEN)).status_code == 503
    response = probe.get("/livez")
    assert (response.status_code, response.text) == (200, "ok")
