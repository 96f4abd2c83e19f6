"""The dashboard in Chromium, served by `routines web` beside a real beat and worker."""

import re
import shutil
import sys

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.harness import Process
from tests.web.shop import MARKUP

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
    program = shutil.which("chromium")
    assert program, "chromium is not on PATH"
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program, args=["--disable-gpu"])
        yield browser.new_context(base_url=server[0], timezone_id="Asia/Tokyo", locale="en-GB").new_page()
        browser.close()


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
    # A page left open would go on polling, and a pointer left over a link would hold live updates.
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
    expect(page.locator("[aria-busy]")).to_have_count(0)  # A live update may show the pause first.
    page.get_by_role("button", name="Resume").click()
    expect(page.locator("h1 .badge")).to_have_text("active")

    page.get_by_role("button", name="Run now").click()
    page.locator("#toast a").click()
    expect(page.locator(".steps .badge")).to_have_text(["succeeded", "failed"])
    expect(page.locator("pre.error")).to_contain_text("it broke")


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
        "x" * 190, every="daily", label="y" * 400, steps=[{"use": "fail", "saying": "z" * 900}]
    )
    job = shop.rt.jobs.wait(shop.rt.flows.run("x" * 190)).id
    page.set_viewport_size({"width": 360, "height": 700})
    page.goto("/")
    expect(page.locator(".health summary")).to_contain_text("1 beat · 1 worker")
    page.get_by_role("button", name="light and dark").click()
    for path in ("/", "/routines", f"/routines/flow-{'x' * 190}", "/jobs", f"/jobs/{job}", "/changes"):
        page.goto(path)
        assert page.evaluate("document.documentElement.scrollWidth") <= 360, path
    expect(page.locator("html")).to_have_css("background-color", "rgb(14, 17, 23)")
    page.set_viewport_size({"width": 1280, "height": 720})
