"""The dashboard in each browser, served by `routines web` beside a real beat and worker."""

import json
import re
import sys

import pytest
from redis import Redis

from routines.web import create_app
from tests.harness import Process, Worker, free_port, wait_until
from tests.harness.nodes import BrokerNode, NodeProject
from tests.web.browsers import Chromium
from tests.web.shop import MARKUP, SECRET, SOURCE, TOKEN
from tests.web.tabs import Tab, serving

LINK = r"Dashboard: (http://127\.0\.0\.1:\d+)/\?token=(\S+)"
UNLABELLED = ":is(input:not([type=hidden]), select, textarea):not([aria-label], label *, label + *)"


@pytest.fixture(scope="module")
def shop(browser, tmp_path_factory):
    """Each browser has its own, as the last test stops it."""
    folder = tmp_path_factory.mktemp("project")
    with BrokerNode(folder) as server, NodeProject(folder, server.url, module_name="live_shop") as project:
        yield project.write(SOURCE)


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


@pytest.fixture
def tab(browser, server):
    """A signed-in tab. Chromium also tells whether it raised an error, or asked another host for anything."""
    tab = Tab(browser, server[0])
    tab.open(f"/changes?token={server[1]}")
    yield tab
    browser.goto("about:blank")  # A page left open would go on polling.
    if isinstance(browser, Chromium):
        assert (browser.problems, browser.hosts) == (
            [],
            {"127.0.0.1"},
        )


def answer(tab, note, name=None):
    tab.wait_for("#ask[open] [name=note]:focus")
    tab.read("#ask [name=note]", f"setRangeText({json.dumps(note[:-1])}, 0, 0, 'end')")
    tab.type(note[-1])
    if name:
        tab.click("#asked-name input")
        tab.type(name)
    tab.press("Enter")


def wait_for_texts(tab, selector, texts):
    wait_until(lambda: tab.texts(selector) == texts, 30, what=f"{texts} in {selector}")


def test_sign_out_and_in_then_pause_resume_and_run(tab, server, shop):
    shop.rt.flows.save("news", every="weekly", start="2100-01-01T00:00Z", steps=["fetch", "fail"])
    tab.wait_for(".tools form", "Sign out")
    tab.click(".tools form button")
    tab.wait_for(".door")
    tab.open("/routines/flow-news")
    tab.fill(token=server[1], name="Ada")
    tab.press("Enter")
    tab.wait_for("#coming", "2099, 16:00:00")

    tab.click("[data-post$=pause]")
    answer(tab, MARKUP)
    tab.wait_for(".notice", MARKUP)
    assert shop.rt.get("flow-news").pause.by == "Ada (dashboard@127.0.0.1)"
    tab.act("[data-post$=resume]")
    tab.wait_for("h1 .badge", "active")

    tab.act("[data-post$=run]")
    tab.click("#toast a")
    wait_for_texts(tab, ".steps .badge", ["succeeded", "failed"])
    tab.wait_for("pre.error", "it broke")


def test_a_link_asks_for_a_name_and_the_note_can_be_read(tab, shop):
    tab.open("/routines/r00")
    tab.wait_for("#naming", "Who is here")
    tab.read("[data-post$=pause]", "focus()")
    tab.press("Enter")
    answer(tab, "🧑\u200d💻\u00a0" + "words " * 70 + "end", "Zoë")
    tab.wait_for("body:not([data-busy]) button:focus", "Resume")
    tab.press("Enter")
    tab.wait_for("button:focus", "Pause")

    tab.open("/changes")
    row = "tbody tr:nth-child(2)"
    assert (tab.read("#naming"), "Zoë (dashboard@127.0.0.1)" in tab.read(row)) == (None, True)
    assert tab.read(f"{row} small").endswith("words end")
    assert tab.read(f"{row} small", "scrollHeight") <= tab.read(f"{row} small", "clientHeight")
    tab.click(f"{row} a")
    tab.wait_for("h1", "r00")


def save(tab):
    tab.wait_for("#save:enabled")
    tab.click("#save")


def edit(tab):
    tab.wait_for("#definition")
    tab.click("#actions [href$=edit]")
    tab.wait_for("#slots li")


def test_a_routine_is_created_edited_and_deleted(tab, shop):
    tab.open("/new/routine")
    assert tab.read(UNLABELLED) is None
    kwargs = f'{{"n": {2**63}, "token": "{SECRET}"}}'
    tab.fill(id="r01", task="shop.report", kwargs=kwargs, repeats="cron", cron="0 9 * * MOM")
    tab.wait_for("#english", "cron:")
    tab.fill(cron="0 9 * * MON", tz="America/Los_Angeles")
    tab.wait_for("#english", "Monday (America/Los_Angeles)")
    assert ["09:00:00" in slot for slot in tab.texts("#slots li")] == [True] * 5
    save(tab)
    tab.wait_for("#form-refusal", "exists already")
    tab.wait_for("[name=id]:focus")
    tab.fill(id="a/b")
    save(tab)

    edit(tab)
    assert '"token": "***"' in tab.value("kwargs")
    tab.click("#editor summary")
    kwargs = tab.value("kwargs").replace('"n"', '"m"')
    tab.fill(kwargs=kwargs, repeats="every", every="90m", overlap="buffer", max_runs="2")
    tab.wait_for("#slots li:nth-child(2):last-child")
    save(tab)
    tab.wait_for(".heading", "every 1 hour 30 minutes")
    routine = shop.rt.get("a/b")
    assert routine.timing == {"every": 5400, "overlap": "buffer", "max_runs": 2}
    assert routine.kwargs == {"m": 2**63, "token": SECRET}

    edit(tab)
    tab.act("[data-method=DELETE]")
    tab.wait_for("#toast", "Deleted")
    assert (tab.read("h1").split()[0], shop.rt.get("a/b")) == ("Routines", None)


@pytest.mark.slow
def test_a_flows_schedule_is_given_and_taken_away(tab, shop):
    tab.open("/new/flow")
    tab.fill(id="made", steps='["fetch"]', every="weekly")
    save(tab)
    edit(tab)
    assert len(tab.texts("#slots li")) == 5
    tab.fill(repeats="")
    save(tab)
    tab.wait_for("h1 .badge", "manual")
    assert shop.rt.flows.get("made").spec == {"id": "made", "steps": [{"use": "fetch"}]}


def test_the_keyboard_searches_and_live_updates_leave_it_alone(tab, shop):
    rows = [f"r2{n}" for n in range(10)]
    tab.open("/agents")
    tab.type("gr")
    wait_until(lambda: tab.read("#menu-kind", "ownerDocument.readyState") == "complete")
    tab.type("/R2")
    wait_for_texts(tab, "[data-row]", rows)

    shop.rt.register("r2-new", "shop.report", at="2099-01-01T00:00Z")
    wait_for_texts(tab, "[data-row]", ["r2-new", *rows])
    tab.wait_for("#search:focus")
    tab.press("ArrowDown")
    tab.type("jjk")
    shop.rt.unregister("r2-new")
    wait_for_texts(tab, "[data-row]", rows)
    tab.press("Enter")
    tab.wait_for("h1", "r20")


def test_paging_going_back_and_losing_the_server(browser, server, shop):
    app, port = create_app(shop.rt, token=TOKEN), free_port()
    with serving(app, port) as site:
        tab = Tab(browser, site)
        tab.open(f"/routines?kind=task&token={TOKEN}")
        tab.click("#next")
        tab.wait_for(".pager", "30 of 30")
        tab.back()
        tab.wait_for(".pager", "25 of 30")
    tab.wait_for("#offline:not([hidden])", "out of date")
    with serving(app, port):
        tab.wait_for("#offline[hidden]")
        browser.goto("about:blank")


@pytest.mark.slow
def test_the_theme_is_kept_and_pages_fit_a_phone(browser, tab, shop):
    shop.rt.flows.save(
        "x" * 190, every="daily", label="y" * 400, steps=["long" * 40, {"use": "fail", "saying": "z" * 900}]
    )
    job = shop.rt.jobs.wait(shop.rt.flows.run("x" * 190)).id
    shop.rt.backlogs.push("warm", ["w" * 900])
    shop.rt.agents.save("a" * 190)
    shop.rt.register("owned", "shop.report", every="daily", agent="a" * 190)
    shop.rt.agents.pause("a" * 190, "n" * 400)
    browser.resize(360, 700)  # Firefox's window may stay a little wider.
    tab.open("/")
    tab.wait_for(".health summary", "1 beat · 1 worker")
    tab.click("#theme")
    for path in (
        "/",
        "/routines",
        f"/routines/flow-{'x' * 190}",
        f"/routines/flow-{'x' * 190}/failing",
        "/jobs",
        f"/jobs/{job}",
        "/changes",
        "/workers",
        f"/workers/turn?agent={'a' * 190}",
        "/routines/owned",
        f"/agents/{'a' * 190}",
        "/backlogs/warm",
        "/new/flow",
        f"/routines/flow-{'x' * 190}/edit",
    ):
        tab.open(path)
        assert tab.read("html", "scrollWidth") == tab.read("html", "clientWidth") <= 500, path
        assert tab.read(UNLABELLED) is None, path
    assert (
        browser.evaluate("() => getComputedStyle(document.documentElement).backgroundColor")
        == "rgb(14, 17, 23)"
    )
    browser.resize(1280, 800)


@pytest.mark.slow
def test_a_stopped_worker_and_a_stopped_redis_both_show(tab, shop):
    """It is last, as it stops what the module's tests share."""
    tab.open("/workers")
    tab.wait_for("td .badge", "alive")
    tab.open("/")
    tab.hover("#next-up li")
    next(process for process in shop.processes if isinstance(process, Worker)).stop()
    tab.wait_for(".health summary", "0 workers")

    Redis.from_url(shop.broker_url, retry=None).shutdown(nosave=True)
    wait_for_texts(tab, "#verdict, #live", ["Offline", "Health is unknown"])
