"""The pytest plugin. It loads in every pytest run, so the rest is imported only when a test asks for it."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack
from typing import TYPE_CHECKING, Any

import pytest

if TYPE_CHECKING:
    from routines import Routines
    from routines.testing.clock import Clock
    from routines.testing.server import ScratchRedis


@pytest.fixture(scope="session")
def routines_redis() -> Iterator["ScratchRedis"]:
    """The private Redis behind `routines_clock`, with its `url` and a `client`."""
    from routines.testing.server import scratch_redis

    with scratch_redis() as server:
        yield server


@pytest.fixture
def routines_clock(routines_redis: "ScratchRedis") -> Iterator[Callable[..., "Clock"]]:
    """`routines_clock(rt, start=...)` moves the app onto an empty store and a clock that the test turns."""
    from routines.testing.clock import Clock

    routines_redis.client.flushall()
    with ExitStack() as clocks:

        def attach(rt: "Routines", **options: Any) -> Clock:
            return clocks.enter_context(Clock(rt, routines_redis.url, **options))

        yield attach
