"""Typing, pointing and focus across live updates, in each browser. The test clock makes the changes."""

import socket
import threading

import pytest
import uvicorn

from tests.harness import wait_until
from tests.web.browsers import Chromium, chromium_page, firefox
from tests.web.shop import TOKEN

# What a control would do, and where it is.
CONTROL = """selector => {
    const element = document.querySelector(selector), { x, y } = element?.getBoundingClientRect() ?? {};
    const { post = null, body = null } = element?.dataset ?? {};
    return element && [element.getAttribute("href"), post, body, x, y];
}"""
HOVERED, FOCUSED = "main :is(a, button, summary):hover", "main :focus"


@pytest.fixture(scope="module")
def site(web_app):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        server = uvicorn.Server(uvicorn.Config(web_app, log_config=None, access_log=False))
        thread = threading.Thread(target=server.run, args=[[listener]], daemon=True)
        thread.start()
        yield f"http://127.0.0.1:{listener.getsockname()[1]}"
        server.should_exit = True
        thread.join()


@pytest.fixture(scope="module", params=["chromium", pytest.param("firefox", marks=pytest.mark.slow)])
def browser(request, site, tmp_path_factory):
    if request.param == "firefox":
        with firefox(tmp_path_factory.mktemp("firefox")) as browser:
            yield browser
    else:
        with chromium_page() as page:
            yield Chromium(page)


class Tab:
    def __init__(self, browser, site):
        self._browser, self._site = browser, site
        self.type, self.press = browser.type, browser.press

    def open(self, path):
        self._browser.move(1, 1)
        self._browser.goto(self._site + path)

    def read(self, selector, property="textContent"):
        return self._browser.evaluate(f"s => document.querySelector(s)?.{property} ?? null", selector)

    def control(self, selector):
        return self._browser.evaluate(CONTROL, selector)

    def hover(self, selector):
        self.read(selector, "scrollIntoView({ block: 'nearest' })")
        box = self.read(selector, "getClientRects()[0].toJSON()")
        self._browser.move(*(point := (box["x"] + min(box["width"] / 2, 20), box["y"] + box["height"] / 2)))
        return point

    def click(self, selector):
        self._browser.click(*self.hover(selector))

    def click_at(self, point):
        self._browser.click(*point)

    def leave(self):
        self._browser.move(1, 1)

    def update(self):
        """Bring the next live update forward, as coming back to the tab does, and wait until it is shown."""
        self.read("main", "toggleAttribute('data-old')")
        self.read("main", "dispatchEvent(new Event('visibilitychange', { bubbles: true }))")
        self.wait_for("main:not([data-old])")

    def wait_for(self, selector, text=""):
        wait_until(
            lambda: (found := self.read(selector)) is not None and text in found,
            15,
            what=selector,
            interval=0.01,
        )


@pytest.fixture
def tab(browser, site, clock):
    tab = Tab(browser, site)
    tab.open(f"/workers?token={TOKEN}")
    yield tab
    browser.goto("about:blank")  # A page left open would go on polling.


@pytest.fixture
def busy_shop(rt, clock):
    """A function that moves every list on, and pauses or resumes everything, which shifts every page."""
    rt.agents.save_many(["ada", "bob"])
    rt.register_many(
        {"id": f"r{n:02}", "task": "shop.report", "every": 600, "agent": "ada"} for n in range(28)
    )
    rt.flows.save("news", every=100, steps=["fail"])
    rt.backlogs.push("warm", ["a", "b"])
    clock.advance(100)

    def move_on():
        was_paused = rt.resume_all()
        rt.agents.save(f"a{10**6 - len(rt.audit())}")
        rt.backlogs.retry("warm", limit=1)
        clock.advance(100)
        if not was_paused:
            rt.pause_all()

    return move_on


def test_every_page_stays_still_under_the_pointer_the_focus_and_the_caret(tab, rt, busy_shop):
    job = rt.jobs.list(routine="flow-news")[0].id
    for path, control, box in [
        ("/", "#next-up [data-row]", None),
        ("/routines", "#next", "#search"),
        ("/routines/flow-news", "#history [data-row]", "#moment"),
        ("/jobs", "#list [data-row]", "#search"),
        (f"/jobs/{job}", "#actions button", None),
        ("/agents", "#list [data-row]", "#search"),
        ("/agents/ada", "#owned [data-row]", None),
        ("/backlogs", "#list [data-row]", None),
        ("/backlogs/warm", "#dead tr button", None),
        ("/workers", None, "#viewer"),
        ("/changes", "#list [data-row]", None),
    ]:
        tab.open(path)
        if control:
            tab.hover(control)
            before = tab.control(HOVERED)
            busy_shop()
            tab.update()
            assert tab.control(HOVERED) == pytest.approx(list(before), abs=1), path
            assert (tab.read("#everything .notice") is None) == (rt.global_pause() is None), path

            tab.leave()
            tab.read(control, "focus()")
            before = tab.control(FOCUSED)
            busy_shop()
            tab.update()
            assert tab.control(FOCUSED)[:3] == before[:3], path
        if box:
            tab.read(box, "focus()")
            tab.type("1")
            busy_shop()
            tab.update()
            tab.type("2")
            assert tab.read(":focus", "id") == box[1:], path
            # A date that is typed in part has no value yet.
            assert tab.read(box, "validity.badInput") or tab.read(box, "value") == "12", path


def test_health_goes_on_while_a_row_is_held_or_a_word_is_selected(tab, rt, clock):
    rt.flows.save("news", every=60, steps=["fail"])
    clock.advance(60)
    tab.open("/")
    tab.hover("#failures li")
    tab.read("#verdict", "ownerDocument.getSelection().selectAllChildren(document.querySelector('#verdict'))")
    failures = tab.read("#failures ul", "children.length")
    clock.advance("5m")
    tab.update()
    assert "flow-news" in tab.read("#health")
    assert (tab.read("#failures ul", "children.length"), tab.read("#live span")) == (failures, "Partly held")
    tab.leave()
    tab.update()
    assert (tab.read("#failures ul", "children.length"), tab.read("#live span")) == (5, "Live")


def test_cancel_does_not_turn_into_retry(tab, rt):
    rt.flows.save("news", steps=["fetch"])
    for aim, stop in [
        (tab.hover, tab.leave),
        (lambda s: tab.read(s, "focus()"), lambda: tab.read(FOCUSED, "blur()")),
    ]:
        job = rt.flows.run("news")
        tab.open(f"/jobs/{job}")
        aim("#actions button")
        rt.jobs.cancel(job)
        tab.update()
        assert (tab.read("h1 .badge"), tab.read("#actions button")[:6]) == ("cancelled", "Cancel")
        stop()
        tab.update()
        assert "Cancel" not in tab.read("#actions")


def test_dead_items_are_read_retried_and_discarded_one_at_a_time(tab, rt, clock):
    rt.backlogs.push("warm", list("abcde"))
    clock.advance("10m")
    retry, discard = (f"#dead tr [data-post$={verb}]" for verb in ("retry", "discard"))
    tab.open("/backlogs/warm")
    tab.click("#dead summary")
    tab.leave()
    tab.update()
    assert tab.read("#dead [open] .error") == "ValueError: cold"
    tab.click("#dead summary")

    tab.click_at(point := tab.hover(retry))
    tab.click_at(point)
    tab.wait_for("#dead header", "Retry all 4")
    assert rt.backlogs.get("warm").dead == 4

    tab.read(discard, "focus()")
    tab.press("Enter")
    tab.wait_for("#ask[open]")
    tab.read("#confirm", "focus()")
    tab.press("Enter")
    tab.wait_for("#dead header", "Retry all 3")
    tab.wait_for("#dead tr :focus")

    tab.hover(retry)
    rt.backlogs.discard("warm", limit=1)
    tab.update()
    tab.read(retry, "click()")
    tab.wait_for("#toast", "Nothing was done")


def test_a_refusal_keeps_what_was_typed(tab, rt):
    tab.open("/jobs")
    tab.read("#search", "focus()")
    tab.type("nothing")
    tab.press("Enter")
    tab.wait_for("#toast", "no job has the id")
    assert tab.read("#search", "value") == "nothing"

    rt.register("report", "shop.report", every=60)
    tab.open("/routines/report")
    tab.click("#actions [data-note]")
    tab.type("a note")
    rt.unregister("report")
    tab.press("Enter")
    tab.wait_for("#ask[open] #refusal", "no routine is named")
    tab.update()
    assert tab.read(":focus", "value") == "a note"


def test_a_skipped_slots_answer_comes_into_view(tab, rt, clock):
    rt.register("report", "shop.report", every=60)
    clock.advance("12m")
    rt.pause("report")
    clock.advance("2m")
    tab.open("/routines/report")
    tab.read("footer", "scrollIntoView()")
    assert tab.read("#why", "getBoundingClientRect().top") < 0
    tab.click("#skips a")
    tab.wait_for("#why:focus", "paused")
    assert tab.read("#why", "getBoundingClientRect().top") >= 0
