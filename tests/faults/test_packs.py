"""Packs on a real prefork worker: one that is killed, and one whose job blocks the loop."""

from collections import Counter

import pytest

from tests.faults.shop import LEASE, deploy, outcome

SOURCE = f"""
import asyncio
from pathlib import Path
TIMING = dict(every="daily", start="2199-01-01T00:00Z", attempts=2)

@rt.system("plain", agents=lambda: "abcde".replace("", " ").split(), pack=5, **TIMING)
def plain_pack(job):
    record(what="plain", agent=job.agent, attempt=job.attempt)
    if job.agent == "c":
        die()

@rt.system("async", agents=lambda: "abcde".replace("", " ").split(), **TIMING)
async def async_pack(job):
    record(what="async", agent=job.agent, attempt=job.attempt)
    await asyncio.sleep(0.1 if job.agent == "c" else 0.2)
    if job.agent == "c":
        die()

rt.limit("paced", rate="1/0.1s")

@rt.system("paced", agents=lambda: list("abcdef"), limits=["paced"], timeout=15, **TIMING)
async def paced(job):
    record(what="paced")
    Path(f"paced-{{job.agent}}").touch()
    while len(list(Path().glob("paced-*"))) < 6:  # Twice as many as there are processes.
        await asyncio.sleep(0.05)

@rt.system("hog", agents=lambda: [f"{{n:02}}" for n in range(40)], pack=2, **TIMING)
async def hog(job):
    record(what="hog", agent=job.agent)
    if job.agent == "20":  # No message names this one: a running pack took it from the store.
        ctypes.PyDLL(None).sleep({2 * LEASE})
"""


@pytest.fixture(scope="module")
def shop(module_project):
    deploy(module_project, SOURCE)
    module_project.start(concurrency=3)
    return module_project


def test_a_job_that_kills_workers_ends_up_alone_and_costs_the_others_no_attempt(shop):
    for parent in [shop.rt.run(f"system-{name}") for name in ("plain", "async")]:
        assert outcome(shop, parent)[0] == "partial"
        jobs = shop.rt.jobs.list(parent=parent)
        assert [(job.state, job.attempts) for job in jobs if job.agent != "c"] == [("succeeded", 1)] * 4
        assert [(job.state, job.attempts) for job in jobs if job.agent == "c"] == [("failed", 2)]


@pytest.mark.slow
def test_a_job_that_a_pack_took_keeps_its_lease_while_it_holds_the_gil(shop):
    assert outcome(shop, shop.rt.run("system-hog")) == ("succeeded", 1)
    assert set(Counter(row["agent"] for row in shop.records(what="hog")).values()) == {1}


def test_async_jobs_that_a_limit_lets_go_one_by_one_still_share_a_process(shop):
    assert outcome(shop, shop.rt.run("system-paced")) == ("succeeded", 1)
    assert len(shop.records(what="paced")) == 6
