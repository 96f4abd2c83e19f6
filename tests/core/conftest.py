"""An app in this process, on the clock that users' own tests get."""

import pytest

from tests.core.shop import Shop


@pytest.fixture
def make_shop(routines_clock, monkeypatch):
    """Make an app with these Celery settings. Apps of one test share a Redis."""
    # These count real time.
    monkeypatch.setattr("routines.worker.pack._LONGEST_WAIT", 600)
    monkeypatch.setattr("routines.worker.backlog._CHUNK_TIME", 600_000)
    return lambda **conf: Shop(routines_clock, **conf)


@pytest.fixture
def shop(make_shop):
    return make_shop()


@pytest.fixture
def rt(shop):
    return shop.rt


@pytest.fixture
def clock(shop):
    return shop.clock


@pytest.fixture
def store(routines_clock, routines_redis):
    """A client of the Redis behind the clock, for damage by hand and for looking at keys."""
    return routines_redis.client
