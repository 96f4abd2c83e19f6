"""CPU time of a local schedule's day, on the test clock: `python -m benchmarks.local_time [AGENTS...]`."""

import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

from celery import Celery

from routines import Routines
from routines.testing.clock import Clock
from tests.harness.redis_server import RedisServer

ZONES = [
    *(f"Etc/GMT{hours:+}" for hours in range(-12, 12) if hours),
    *(
        "Asia/Tehran",
        "Asia/Kabul",
        "Asia/Kolkata",
        "Asia/Kathmandu",
        "Asia/Yangon",
        "Australia/Darwin",
        "UTC",
    ),
]


def measure(server, agents):
    @contextmanager
    def timed(what):
        def seconds():
            used = server.client.info("cpu")
            return time.process_time(), used["used_cpu_user"] + used["used_cpu_sys"]

        before = seconds()
        yield
        python, redis = ((after - start) * 1000 for start, after in zip(before, seconds(), strict=True))
        print(f"{agents:>7,} agents  {what:<10} {python:6.0f} ms in Python, {redis:6.0f} ms in Redis")

    server.client.flushall()
    rt = Routines(Celery("local", broker=server.url))
    with Clock(rt, server.url) as clock:
        with timed("saving"):
            rt.agents.save_many({"id": n, "tz": ZONES[n % len(ZONES)]} for n in range(agents))
        with timed("declaring"):
            rt.system("digest", cron="0 9 * * *", per_agent=True, local=True)(lambda job: None)
            clock.advance(workers=False)
        with timed("ticks"):
            clock.advance("1d", workers=False)
        ticks = [job.id for job in clock.jobs("system-digest")]
        with timed("fan-outs"):
            for _ in ticks:  # They are first in the queue. Their children are left waiting.
                clock._worker.run_one()
        assert sum(sum(rt.jobs.require(id).children.values()) for id in ticks) == agents
        print(f"{agents:>7,} agents  {len(ticks)} slots")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, RedisServer(Path(folder)) as server:
        for agents in map(int, sys.argv[1:] or (2000, 100_000)):
            measure(server, agents)
