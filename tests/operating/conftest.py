import pytest

from tests.harness import lockstep

SHOP = """
@app.task(name="shop.report")
def report(seconds=0):
    time.sleep(seconds)

rt.allow("shop.report", "shop.ghost")

@rt.step("make")
def make(job, items):
    return [1]

@rt.step("boom")
def boom(job, items):
    raise PermanentError("no luck")
"""


@pytest.fixture
def deploy(project):
    """Write the app, by default with a lease so short that health loses patience after three seconds."""
    return lambda source="", **conf: lockstep.write_app(project, SHOP + source, 1, conf)


@pytest.fixture
def travel():
    """Move the clock of this process's `rt` on, for what takes minutes to go wrong."""

    def move(rt, seconds):
        link = rt.store.link
        moment = link.now() + seconds * 1000
        link.clock = lambda: moment

    return move
