"""A small shop on a real Redis, with a clock that the tests turn, and clients of its web app."""

import pytest
from starlette.testclient import TestClient

from routines.testing.clock import Clock
from routines.web import create_app
from tests.web.browsers import VIEWERS_ZONE, Chromium, chromium_page, firefox
from tests.web.shop import READ_TOKEN, SOURCE, TOKEN, bearer
from tests.web.tabs import Tab, serving


@pytest.fixture(scope="module")
def shop(module_project):
    return module_project.write(SOURCE)


@pytest.fixture(scope="module")
def web_app(shop):
    return create_app(shop.rt, token=TOKEN, read_token=READ_TOKEN)


@pytest.fixture
def clock(shop, redis_server):
    with Clock(shop.rt, redis_server.url) as clock:
        yield clock


@pytest.fixture
def rt(shop, clock):
    return shop.rt


@pytest.fixture
def stranger(web_app, clock):
    with TestClient(web_app, follow_redirects=False) as client:
        yield client


@pytest.fixture
def client(web_app, clock):
    with TestClient(web_app, headers=bearer(TOKEN)) as client:
        yield client


@pytest.fixture(scope="module")
def site(web_app):
    with serving(web_app) as address:
        yield address


@pytest.fixture(scope="module", params=["chromium", pytest.param("firefox", marks=pytest.mark.slow)])
def browser(request, tmp_path_factory):
    if request.param == "firefox":
        with firefox(tmp_path_factory.mktemp("firefox")) as browser:
            yield browser
    else:
        with chromium_page(timezone_id=VIEWERS_ZONE) as page:
            yield Chromium(page)


@pytest.fixture
def tab(browser, site, clock):
    tab = Tab(browser, site)
    tab.open(f"/changes?token={TOKEN}")
    yield tab
    browser.goto("about:blank")  # A page left open would go on polling.


@pytest.fixture
def own_code(rt, monkeypatch):
    """What the test declares takes the place of the shop's schedules, and goes when it ends."""
    registry = rt.catalog.registry
    for name, kept in {"systems": {}, "sources": {}, "limits": {}, "steps": dict(registry.steps)}.items():
        monkeypatch.setattr(registry, name, kept)
