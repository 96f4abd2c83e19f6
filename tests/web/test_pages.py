"""What the pages hold, read without a browser."""

import html
import re

from tests.web.shop import MARKUP, SECRET


def crawl(client):
    """Return the text of every page that links lead to. Combined filters are not followed."""
    pages, waiting = {}, {"/"}
    while waiting:
        path = waiting.pop()
        response = client.get(path)
        assert response.status_code == 200, path
        pages[path] = response.text
        links = map(html.unescape, re.findall(r'<a [^>]*href="([^"#]+)"', response.text))
        waiting |= {link for link in links if "&" not in link} - pages.keys()
    return pages


def test_every_link_works_and_shows_neither_markup_nor_secrets(client, rt, clock):
    rt.agents.save(MARKUP, metadata={MARKUP: MARKUP, "token": SECRET})
    rt.agents.save_many(["bob", ".."])
    failing = {"use": "fail", "saying": f"`{MARKUP}` redis://:{SECRET}@db"}
    fetch = {"use": "fetch", "url": f"https://u:{SECRET}@a.invalid/", "headers": {"Cookie": SECRET}}
    rt.flows.save(
        MARKUP, every="20m", agent=MARKUP, label=f"{MARKUP} ftp://u:{SECRET}@h", steps=[fetch, failing]
    )
    rt.register('a/"b', "shop.report", every="30m", args=[MARKUP], kwargs={"api_key": SECRET})
    rt.backlogs.push("warm", [{"text": MARKUP, "secret": SECRET}])
    clock.advance("1h")
    rt.pause('a/"b', f"{MARKUP} https://u:{SECRET}@a.invalid")
    clock.advance("30m")
    rt.run("system-digest")

    pages = crawl(client)
    for path, text in pages.items():
        assert MARKUP not in text or path.startswith("/api/jobs/export"), path  # That is no page.
        assert SECRET not in text, path
        # Without its script, any other form would put its fields in a URL.
        for form in re.findall("<form[^>]*>", text):
            assert re.search('method="(post|dialog)"|role="search"', form), path
    everything = "".join(pages.values())
    for shown in (
        html.escape(MARKUP),
        "every 20 minutes",
        "the mailbox is full",
        "ValueError: cold",
        "By agent",
    ):
        assert shown in everything
    assert "/agents/..%20" in pages


def test_an_agent_that_the_application_supplies_can_be_paused(client, rt, clock, monkeypatch):
    monkeypatch.setattr(rt.catalog.registry, "systems", {})
    rt.system("sync", every="hourly", agents=lambda: ["outside"])(lambda job: None)
    clock.advance("1h")
    assert "/api/agents/outside/pause" in client.get("/agents/outside").text

    assert client.post("/api/agents/outside/pause", json={"note": "unpaid"}).is_success

    text = client.get("/agents/outside").text
    assert "unpaid" in text
    assert "/api/agents/outside/resume" in text


def test_an_empty_store_says_what_to_do(client, redis_server):
    redis_server.client.flushall()
    pages = crawl(client)
    assert "0 beats" in pages["/"]
    for path in ("routines", "jobs", "agents"):
        assert f"No {path} yet" in pages[f"/{path}"]


def test_mistakes_get_a_page_that_names_them(client):
    for path, status, words in [
        ("/routines/digest", 404, "did you mean &#39;system-digest&#39;"),
        ("/routines/system-digest?at=soon", 422, "at: &#39;soon&#39;"),
        ("/find-job?id=x", 404, "no job has the id"),
        ("/jobs?state=faild", 422, "did you mean &#39;failed&#39;"),
        ("/routines?offset=-1", 422, "offset: "),
        ("/routines?offset=500&request=x", 200, "Past the end"),
    ]:
        response = client.get(path)
        assert (response.status_code, words in response.text) == (status, True), path
        assert "jinja2" not in response.text
        assert "default-src 'none'" in response.headers["content-security-policy"]


def test_what_is_no_secret_is_shown_whole_and_a_steps_secret_is_not(client, rt, clock):
    link = "https://docs.example.com/d/1AbCdEfGhIjKlMnOpQrStUvWxYz012345/edit?usp=sharing"
    step = {"use": "fail", "saying": f"duplicate key=42 for {SECRET}", "token": SECRET}
    rt.flows.save("news", steps=[step])
    job = rt.flows.run("news")
    rt.backlogs.push("warm", [{"key": "invoices/1.pdf", "link": link}])
    clock.advance("1m")
    rt.pause("flow-news", f"see {link}")

    assert rt.jobs.get(job).error == "PermanentError: duplicate key=42 for ***"
    assert "duplicate key=42 for ***" in client.get(f"/jobs/{job}").text
    assert "invoices/1.pdf" in client.get("/backlogs/warm").text
    for path in ("/backlogs/warm", "/routines/flow-news", "/changes"):
        assert link in client.get(path).text, path


def test_changes_link_to_what_they_changed(client, rt):
    rt.agents.save("ada")
    rt.agents.pause("ada")
    rt.register("report", "shop.report", every=60)
    job = rt.run("report")
    rt.register("gone", "shop.report", every=60)
    rt.unregister("gone")
    links = re.findall(
        r'href="([^"]+)"', client.get("/changes").text.partition("<tbody>")[2].partition("</tbody>")[0]
    )
    assert [link for link in links if client.get(link).is_success] == [
        *("/routines/report", f"/jobs/{job}", "/routines/report"),
        *("/agents/ada", "/agents/ada"),
    ]


def test_a_definitions_times_are_marked_up_for_the_viewers_zone(client, rt):
    rt.register("report", "shop.report", every=60, start="2100-01-01T00:00Z", end="2101-01-01T00:00Z")
    definition = client.get("/routines/report").text.partition('id="definition"')[2]
    assert re.findall(r'<time datetime="(\d+)', definition) == ["2100", "2101"]
