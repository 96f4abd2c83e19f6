"""The example under a mixed load, on two beats and two unequal workers."""

import time
from collections import Counter

import pytest

from tests.harness import wait_until
from tests.saas.site import deployed
from tests.saas.test_async import extend

LOAD = """
import os, time

def enter(*fields):
    with open("ledger.txt", "a") as ledger:
        ledger.write(" ".join(map(str, fields)) + "\\n")

@shared_task(name="own")
def own():
    time.sleep(0.1)
    if not os.path.exists("enough"):
        own.delay()

@rt.step("work")
def work(job, items, *, seconds: float):
    time.sleep(seconds)
    enter(job.routine, job.agent)

@rt.step("call")
async def call(job, items):
    await asyncio.sleep(1)
    enter(job.routine, job.agent)

@rt.system("census", every="daily", start="2199-01-01T00:00Z", agents=lambda: map(str, range(300)))
def census(job):
    enter(job.routine, job.agent)

rt.limit("old-vendor", rate="1/h")
rt.limit("new-vendor", running=2)
"""
DECLARE = """
import time
from saas import rt
from tenants.tasks import own

def flows(agent, count, steps, gap=0, **fields):
    fields.update(agent=agent, steps=steps)
    return [{{"id": f"{{agent}}-{{n}}", "at": {start} + n * gap, **fields}} for n in range(count)]

def work(seconds):
    return [{{"use": "work", "seconds": seconds}}]

rt.agents.save_many(["slow", "quick", "async", "limited"])
rt.flows.save_many([
    *flows("slow", 6, work(10)),
    *flows("quick", 400, work(0.01)),
    *flows("async", 100, ["call"], gap=0.25),
    *flows("limited", 20, work(0.01), limits=[{limit!r}]),
])
"""


@pytest.mark.slow
def test_every_owed_job_runs_once(tmp_path):
    with deployed(tmp_path, env={"SAAS_PERIOD": 3600}) as site:
        extend(site, LOAD)
        rt, start, path = site.rt, time.time() + 15, site.folder / "ledger.txt"
        path.touch()
        for process in [site.beat(), site.beat(), site.worker(concurrency=1), site.worker(concurrency=5)]:
            process.wait_ready()
        site.shell(DECLARE.format(start=start, limit="old-vendor") + "for _ in range(150): own.delay()")

        def ledger():
            return Counter(path.read_text().splitlines())

        wait_until(ledger, 90)
        census = rt.run("system-census")
        wait_until(lambda: "system-census 0" in ledger(), 90)
        rt.pause_all("midway")
        site.shell(DECLARE.format(start=start, limit="new-vendor"))
        wait_until(lambda: "paused" in {rt.why(f"flow-limited-{n}").verdict for n in (0, 1)}, 90)
        rt.resume_all()

        owed = {f"system-census {n}" for n in range(300)}
        for agent, count in {"slow": 6, "quick": 400, "async": 100, "limited": 20}.items():
            owed |= {f"flow-{agent}-{n} {agent}" for n in range(count)}
        wait_until(lambda: ledger().keys() >= owed, 240, interval=0.5)
        (site.folder / "enough").touch()
        assert rt.jobs.wait(census).children == {"succeeded": 300}
        assert ledger() == dict.fromkeys(owed, 1)
