"""The example on PostgreSQL, which restarts between async jobs and under them."""

import pytest

from tests.harness import PostgresServer, wait_until
from tests.saas.site import deployed

ASYNC_STEPS = """
import asyncio

@rt.step("async-orm")
async def async_orm(job, items):
    return [await Tenant.objects.acount()]

@rt.step("plain-orm")
def plain_orm(job, items):
    return [Tenant.objects.count()]

@rt.step("linger")
async def linger(job, items):
    await asyncio.sleep(600)

rt.flows.save("both", steps=["async-orm", "plain-orm"], attempts=1)
rt.flows.save("linger", steps=["async-orm", "linger"], attempts=1)
"""
OTHERS = "SELECT pid FROM pg_stat_activity WHERE backend_type = 'client backend' AND pid <> pg_backend_pid()"


@pytest.mark.slow
def test_async_jobs_leave_no_connection_open_and_recover_from_a_restart(tmp_path):
    with PostgresServer(tmp_path) as postgres, deployed(tmp_path, postgres=postgres) as site:
        with (tmp_path / "tenants/tasks.py").open("a") as tasks:
            tasks.write(ASYNC_STEPS)
        site.worker("--pool=threads", "--concurrency=2").wait_ready()

        def run():
            return site.rt.jobs.wait(site.rt.run("flow-both"), timeout=60).state

        assert run() == "succeeded"
        wait_until(lambda: not site.sql(OTHERS), what="no open connection")
        postgres.restart()
        assert run() == "succeeded"

        lingering = site.rt.run("flow-linger")  # It keeps the shared connection open.
        wait_until(lambda: site.rt.jobs.require(lingering).steps)
        postgres.restart()
        assert [run(), run()] == ["failed", "succeeded"]


SLOW_QUERY = """
import asyncio
from django.db import connection

@rt.step("pause")
async def pause(job, items):
    await asyncio.sleep(0.5)
    return [1]

@rt.step("query")
def query(job, items):
    with connection.cursor() as cursor:
        cursor.execute("SELECT pg_sleep(0.5)")

@rt.on_boot
def save_flows():
    timing = {"at": "2020-01-01T00:00Z", "attempts": 1}
    rt.flows.save_many({"id": f"slow-{n}", "steps": ["pause", "query"], **timing} for n in range(200))
"""


@pytest.mark.slow
def test_synchronous_steps_of_200_async_flows_share_a_few_connections(tmp_path):
    env = {"SAAS_PERIOD": 86_400, "SENTRY_DSN": ""}
    with PostgresServer(tmp_path) as postgres, deployed(tmp_path, postgres=postgres, env=env) as site:
        with (tmp_path / "tenants/tasks.py").open("a") as tasks:
            tasks.write(SLOW_QUERY)
        site.beat(), site.worker()
        querying = []

        def have_ended():
            querying.append(len(site.sql(f"{OTHERS} AND query LIKE '%pg_sleep(%'")))
            states = [job.state for job in site.rt.jobs.list() if job.routine.startswith("flow-slow")]
            assert "failed" not in states
            return states.count("succeeded") == 200

        wait_until(have_ended, 120, interval=0.2)
        assert 5 <= max(querying) <= 12  # A backend outlives its connection by a moment.


CONNECTED_STEP = """
import time
from django.db import connection

@rt.step("begin")
async def begin(job, items):
    return [1]

@rt.step("hold")
def hold(job, items):
    connection.ensure_connection()
    time.sleep({seconds})

@rt.on_boot
def save_flows():
    policy = dict(at="2020-01-01T00:00Z", attempts=1, timeout="3s", pack={count})
    rt.flows.save_many(dict(id=f"held-{{n}}", steps=["begin", "hold"], **policy) for n in range({count}))
"""


@pytest.mark.slow
@pytest.mark.parametrize(
    ("count", "seconds"),
    [
        pytest.param(40, 0.5, id="past the timeout"),
        pytest.param(160, 0.6, id="for a thread too, past the hard time limit"),
    ],
)
def test_a_wait_for_a_connection_fails_no_job(tmp_path, count, seconds):
    with deployed(tmp_path, env={"SAAS_PERIOD": 86_400, "SENTRY_DSN": ""}) as site:
        with (tmp_path / "tenants/tasks.py").open("a") as tasks:
            tasks.write(CONNECTED_STEP.format(count=count, seconds=seconds))
        site.beat()
        worker = site.worker(concurrency=1)

        def have_ended():
            jobs = [job for job in site.rt.jobs.list() if job.routine.startswith("flow-held")]
            assert not [job.error for job in jobs if job.error]
            return sum(job.state == "succeeded" for job in jobs) == count

        wait_until(have_ended, 90, interval=0.3)
        assert "Hard time limit" not in worker.logs()
