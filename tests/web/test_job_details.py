"""A job's details, time ranges and exports, over HTTP."""

import json
from datetime import timedelta


def test_the_api_and_the_page_have_the_traceback_and_arguments_as_text(client, rt, clock):
    rt.flows.save("bad", steps=["fetch", "fail"])
    rt.register("report", "shop.report", args=["<script>"], kwargs={"token": "hunter22"}, every="daily")
    bad, report = rt.flows.run("bad"), rt.run("report")
    clock.advance()
    attempt = client.get(f"/api/jobs/{bad}").json()["details"]["attempts"][0]
    assert (attempt["state"], attempt["step"]) == ("failed", "fail")
    assert "in fail" in attempt["traceback"]
    assert "in fail" in client.get(f"/jobs/{bad}").text
    page = client.get(f"/jobs/{report}").text
    assert "&lt;script&gt;" in page
    assert "hunter22" not in page


def test_jobs_are_listed_and_exported_by_time(client, stranger, rt, clock):
    rt.flows.save("news", steps=["fetch"])
    early = rt.flows.run("news")
    clock.advance("1h")
    late = rt.flows.run("news")
    clock.advance()
    asked = {"routine": "flow-news", "since": (clock.now - timedelta(minutes=1)).isoformat()}
    assert [job["id"] for job in client.get("/api/jobs", params=asked).json()["items"]] == [late]
    page = client.get("/jobs", params=asked).text
    assert (late in page, early in page) == (True, False)
    assert json.loads(client.get("/api/jobs/export", params=asked).text)["id"] == late
    sheet = client.get("/api/jobs/export", params=asked | {"format": "csv"})
    assert (sheet.headers["content-type"], len(sheet.text.splitlines())) == ("text/csv; charset=utf-8", 2)
    for path in ("/jobs", "/api/jobs", "/api/jobs/export"):
        assert client.get(path, params={"until": "soon"}).status_code == 422
    assert stranger.get("/api/jobs/export").status_code == 401
