"""A small shop on a real Redis, with a clock that the tests turn, and clients of its web app."""

import pytest
from starlette.testclient import TestClient

from routines.testing.clock import Clock
from routines.web import create_app
from tests.web.shop import READ_TOKEN, SOURCE, TOKEN, bearer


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
