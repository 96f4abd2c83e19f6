"""How long a fan-out's async pack keeps its process, and the jobs that it starts ahead."""

import pytest

from tests.faults.shop import deploy, outcome
from tests.harness import wait_until

SOURCE = """
import asyncio
from routines.worker import pack
pack._UNRIVALLED_TURN = 3600
at_once = 0

@app.task(name="own", shared=False)
def own():
    record(what="own")

@app.task(name="hourly", shared=False, rate_limit="1/h")
def hourly(): ...

@rt.system("poll", agents=lambda: [f"{n:03}" for n in range(120)], pack=4, cron="0 0 29 2 *")
async def poll(job):
    global at_once
    at_once += 1
    record(what="poll", agent=job.agent, at_once=at_once, message=job._attempt.record["pack"])
    await asyncio.sleep(0.05)
    if Path("stall").exists():
        record(what="stalled")
    while Path("stall").exists():
        await asyncio.sleep(0.05)
    at_once -= 1
"""


@pytest.fixture
def shop(project):
    deploy(project, SOURCE, routines_lease=60)
    project.beat(wait=False)
    return project


def start_worker(shop, prefetch, **options):
    worker = shop.worker("--prefetch-multiplier", str(prefetch), concurrency=1, **options)
    wait_until(lambda: shop.rt.store.roster.beats() and shop.rt.store.roster.workers())
    return worker


def stall_a_pack(shop):
    """Return a fan-out whose first pack holds a worker's only process until the file "stall" is gone."""
    start_worker(shop, prefetch=8)
    (shop.folder / "stall").touch()
    parent = shop.rt.run("system-poll")
    shop.wait_for_records(4, what="stalled")
    return parent


def assert_each_ran_once(shop, parent):
    assert outcome(shop, parent)[0] == "succeeded"
    rows = shop.records(what="poll")
    assert sorted(row["agent"] for row in rows) == [f"{n:03}" for n in range(120)]
    assert max(row["at_once"] for row in rows) == 4
    assert {job.attempts for job in shop.rt.jobs.list(parent=parent, limit=200)} == {1}
    assert "duplicate" not in shop.rt.counters()


def test_a_pack_goes_on_until_something_else_waits_for_its_worker(shop):
    worker = start_worker(shop, prefetch=8)
    parent = shop.rt.run("system-poll")
    (first,) = {row["message"] for row in shop.wait_for_records(40, what="poll")[:40]}

    (shop.folder / "stall").touch()
    shop.wait_for_records(4, what="stalled")
    # Jobs that were started ahead do not wait for those that have stalled.
    wait_until(lambda: shop.rt.jobs.counts()["running"] == 4)
    shop.app.send_task("own")
    worker.wait_for_match(r"Task own\S+ received")
    so_far = shop.records(message=first)
    (shop.folder / "stall").unlink()

    assert_each_ran_once(shop, parent)
    assert shop.records(message=first) == so_far
    shop.wait_for_records(what="own")


@pytest.mark.slow
def test_a_worker_that_comes_later_gets_its_share(shop):
    parent = stall_a_pack(shop)
    wait_until(lambda: shop.rt.jobs.counts()["queued"] >= 8 and not shop.rt.sender.depth("celery"))

    shop.worker(concurrency=1)
    shop.wait_for_records(8, what="stalled")
    (shop.folder / "stall").unlink()
    assert_each_ran_once(shop, parent)


def hold_for_an_eta(shop):
    shop.app.send_task("own", countdown=3600)


def hold_for_a_rate_limit(shop):
    for _ in range(2):
        shop.app.send_task("hourly")


@pytest.mark.parametrize(
    ("prefetch", "pool", "prepare"),
    [
        pytest.param(1, "prefork", None, marks=pytest.mark.slow),
        (8, "prefork", hold_for_a_rate_limit),
        pytest.param(8, "prefork", hold_for_an_eta, marks=pytest.mark.slow),
        pytest.param(8, "solo", None, marks=pytest.mark.slow),
    ],
)
def test_turns_stay_short_where_work_may_wait_unseen(shop, prefetch, pool, prepare):
    start_worker(shop, prefetch, pool=pool)
    if prepare:
        prepare(shop)
    shop.rt.run("system-poll")
    assert len({row["message"] for row in shop.wait_for_records(40, what="poll")[:40]}) > 1


@pytest.mark.slow
def test_a_worker_that_stops_reading_the_queue_stops_fetching(shop):
    parent = stall_a_pack(shop)
    shop.app.control.cancel_consumer("celery")
    wait_until(lambda: [worker.queues for worker in shop.rt.stats.workers()] == [[]])
    (shop.folder / "stall").unlink()

    wait_until(lambda: [worker.active for worker in shop.rt.stats.workers()] == [0])
    assert shop.rt.jobs.get(parent).ended_at is None
