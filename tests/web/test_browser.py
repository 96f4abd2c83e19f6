"""The dashboard in Chromium, served by `routines web` beside a real beat and worker."""

import re
import sys

import pytest
from playwright.sync_api import expect
from redis import Redis

from tests.harness import Process, Worker
from tests.web.browsers import chromium_page
from tests.web.shop import MARKUP, SECRET

expect.set_options(timeout=30_000)
LINK = r"Dashboard: (http://127\.0\.0\.1:\d+)/\?token=(\S+)"


@pytest.fixture(scope="module")
def server(shop):
    """The address and the token, as the command prints them."""
    command = [sys.executable, "-m", "routines", "-A", shop.module_name, "web", "--port", "0"]
    web = shop.launch(Process(command, shop.folder, label="web", ready_log=LINK), wait=False)
    shop.start(pool="solo")
    web.wait_ready()
    shop.rt.register_many(
        [{"id": f"r{n:02}", "task": "shop.report", "at": "2100-01-01T00:00Z"} for n in range(30)]
    )
    return re.search(LINK, web.log_path.read_text()).groups()


@pytest.fixture(scope="module")
def window(server):
    with chromium_page(base_url=server[0], timezone_id="Asia/Tokyo", locale="en-GB") as page:
        yield page


@pytest.fixture
def page(window, server):
    """A signed-in page that must raise no error and ask no other host for anything."""
    problems = []
    listeners = {
        "pageerror": lambda error: problems.append(error),
        "console": lambda message: "Content Security" in message.text and problems.append(message.text),
        "request": lambda request: request.url.startswith(server[0]) or problems.append(request.url),
    }
    for event, listener in listeners.items():
        window.on(event, listener)
    # A page left open would go on polling, and a pointer left over a row would hold its table.
    window.goto("about:blank")
    window.mouse.move(0, 0)
    window.request.get(f"/changes?token={server[1]}")
    yield window
    for event, listener in listeners.items():
        window.remove_listener(event, listener)
    assert problems == []


def test_sign_in_then_pause_resume_and_run(page, server, shop):
    shop.rt.flows.save("news", every="weekly", start="2100-01-01T00:00Z", steps=["fetch", "fail"])
    page.context.clear_cookies()
    page.goto("/routines/flow-news")
    page.get_by_label("Token").fill(server[1])
    page.get_by_label("Name").fill("Ada")
    page.keyboard.press("Enter")
    expect(page.locator("main")).to_contain_text(re.compile(r"1 Jan 2100, 09:00:00"))

    page.get_by_role("button", name="Pause").click()
    page.get_by_label("Note").fill(MARKUP)
    page.keyboard.press("Enter")
    expect(page.locator(".notice")).to_contain_text(MARKUP)
    assert shop.rt.get("flow-news").pause.by == "Ada (dashboard@127.0.0.1)"
    expect(page.locator("[data-busy]")).to_have_count(0)  # A live update may show the pause first.
    page.get_by_role("button", name="Resume").click()
    expect(page.locator("h1 .badge")).to_have_text("active")

    expect(page.locator("[data-busy]")).to_have_count(0)
    page.get_by_role("button", name="Run now").click()
    page.locator("#toast a").click()
    expect(page.locator(".steps .badge")).to_have_text(["succeeded", "failed"])
    expect(page.locator("pre.error")).to_contain_text("it broke")


def test_a_link_asks_for_a_name_and_the_note_can_be_read(page, shop):
    note = "🧑\u200d💻\u00a0" + "words " * 70 + "end"
    page.goto("/routines/r00")
    expect(page.get_by_label("Who is here")).to_be_visible()
    page.get_by_role("button", name="Pause").press("Enter")
    page.get_by_label("Note").fill(note)
    page.get_by_label("Your name").fill("Zoë")
    page.keyboard.press("Enter")
    expect(page.get_by_role("button", name="Resume")).to_be_focused()
    expect(page.locator("[data-busy]")).to_have_count(0)
    page.keyboard.press("Enter")
    expect(page.get_by_role("button", name="Pause")).to_be_focused()

    page.goto("/changes")
    expect(page.get_by_label("Who is here")).to_have_count(0)
    row = page.locator("tr", has_text="words")
    expect(row).to_contain_text("Zoë (dashboard@127.0.0.1)")
    assert row.locator("small").evaluate("note => note.scrollHeight <= note.clientHeight")
    row.get_by_role("link").click()
    expect(page.locator("h1")).to_contain_text("r00")


def test_a_routine_is_created_edited_and_deleted(page, shop):
    def field(name):
        return page.get_by_label(name, exact=True)

    save = page.get_by_role("button", name="Save")
    page.goto("/new/routine")
    for name, text in {
        "id": "r01",
        "task": "shop.report",
        "kwargs": f'{{"n": {2**63}, "token": "{SECRET}"}}',
    }.items():
        field(name).fill(text)
    field("Repeats").select_option("cron")
    field("cron").fill("0 9 * * MOM")
    expect(page.locator("#english")).to_contain_text("cron:")
    field("cron").fill("0 9 * * MON")
    field("tz").fill("Asia/Tokyo")
    expect(page.locator("#english")).to_contain_text("Monday (Asia/Tokyo)")
    expect(page.locator("#slots span")).to_have_text([re.compile("09:00:00")] * 5)
    save.click()
    expect(page.locator("#form-refusal")).to_contain_text("exists already")
    expect(field("id")).to_be_focused()
    field("id").fill("a/b")
    save.click()

    page.get_by_role("link", name="Edit").click()
    expect(field("kwargs")).to_have_value(re.compile(r'"token": "\*\*\*"'))
    field("kwargs").fill(field("kwargs").input_value().replace('"n"', '"m"'))
    field("Repeats").select_option("every")
    field("every").fill("90m")
    page.get_by_text("Policy and routing").click()
    field("overlap").select_option("buffer")
    field("max_runs").fill("2")
    expect(page.locator("#slots li")).to_have_count(2)
    save.click()
    expect(page.locator(".heading")).to_contain_text("every 1 hour 30 minutes")
    routine = shop.rt.get("a/b")
    assert routine.timing == {"every": 5400, "overlap": "buffer", "max_runs": 2}
    assert routine.kwargs == {"m": 2**63, "token": SECRET}

    page.get_by_role("link", name="Edit").click()
    page.get_by_role("button", name="Delete").click()
    page.locator("#confirm").click()
    page.wait_for_url("**/routines")
    assert shop.rt.get("a/b") is None


@pytest.mark.slow
def test_a_flows_schedule_is_given_and_taken_away(page, shop):
    page.goto("/new/flow")
    for name, text in {"id": "made", "steps": '["fetch"]', "every": "weekly"}.items():
        page.get_by_label(name, exact=True).fill(text)
    page.get_by_role("button", name="Save").click()
    page.get_by_role("link", name="Edit").click()
    expect(page.locator("#slots li")).to_have_count(5)
    page.get_by_label("Repeats").select_option("")
    page.get_by_role("button", name="Save").click()
    expect(page.locator("h1 .badge")).to_have_text("manual")
    assert shop.rt.flows.get("made").spec == {"id": "made", "steps": [{"use": "fetch"}]}


def test_the_keyboard_searches_and_live_updates_leave_it_alone(page, shop):
    page.goto("/agents")
    page.keyboard.type("gr")
    page.wait_for_url("**/routines")
    page.keyboard.type("/R2")
    rows = page.locator("[data-row]")
    expect(rows).to_have_count(10)

    shop.rt.register("r2-new", "shop.report", at="2099-01-01T00:00Z")
    expect(rows).to_have_count(11)
    expect(page.get_by_role("searchbox")).to_be_focused()
    page.keyboard.press("ArrowDown")
    page.keyboard.type("jjk")
    shop.rt.unregister("r2-new")
    expect(rows).to_have_text([f"r2{n}" for n in range(10)])
    page.keyboard.press("Enter")
    expect(page.locator("h1")).to_contain_text("r20")


def test_paging_going_back_and_losing_the_server(page):
    page.goto("/routines?kind=task")
    page.get_by_role("link", name="Next").click()
    expect(page.locator(".pager")).to_contain_text("30 of 30")
    page.go_back()
    expect(page.locator(".pager")).to_contain_text("25 of 30")

    page.context.set_offline(True)
    expect(page.get_by_role("alert")).to_contain_text("out of date")
    page.context.set_offline(False)
    expect(page.get_by_role("alert")).to_be_hidden()


def test_the_theme_is_kept_and_pages_fit_a_phone(page, shop):
    shop.rt.flows.save(
        "x" * 190, every="daily", label="y" * 400, steps=["long" * 40, {"use": "fail", "saying": "z" * 900}]
    )
    job = shop.rt.jobs.wait(shop.rt.flows.run("x" * 190)).id
    shop.rt.backlogs.push("warm", ["w" * 900])
    shop.rt.agents.save("a" * 190)
    shop.rt.register("owned", "shop.report", every="daily", agent="a" * 190)
    shop.rt.agents.pause("a" * 190, "n" * 400)
    page.set_viewport_size({"width": 360, "height": 700})
    page.goto("/")
    expect(page.locator(".health summary")).to_contain_text("1 beat · 1 worker")
    page.get_by_role("button", name="light and dark").click()
    for path in (
        "/",
        "/routines",
        f"/routines/flow-{'x' * 190}",
        "/jobs",
        f"/jobs/{job}",
        "/changes",
        "/workers",
        "/routines/owned",
        f"/agents/{'a' * 190}",
        "/backlogs/warm",
        "/new/flow",
        f"/routines/flow-{'x' * 190}/edit",
    ):
        page.goto(path)
        assert page.evaluate("document.documentElement.scrollWidth") <= 360, path
    expect(page.locator("html")).to_have_css("background-color", "rgb(14, 17, 23)")
    page.set_viewport_size({"width": 1280, "height": 720})


@pytest.mark.slow
def test_a_stopped_worker_and_a_stopped_redis_both_show(page, shop):
    """It is last, as it stops what the module's tests share."""
    page.goto("/workers")
    expect(page.locator("td .badge")).to_have_text("alive")
    page.goto("/")
    page.locator("#next-up li").first.hover()
    next(process for process in shop.processes if isinstance(process, Worker)).stop()
    expect(page.locator(".health summary")).to_contain_text("0 workers")

    Redis.from_url(shop.broker_url, retry=None).shutdown(nosave=True)
    expect(page.locator("#verdict")).to_have_text("Health is unknown")
    expect(page.locator("#live")).to_have_text("Offline")
