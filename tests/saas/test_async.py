"""Async jobs in the example, beside Sentry, OpenTelemetry and Django's ORM."""

import pytest

from tests.harness import PostgresServer, wait_until
from tests.saas.site import deployed

# Each job sets a tag and an attribute, and fails only once all the others have set theirs.
INTERLEAVED = """
import sentry_sdk
from celery.utils.log import get_task_logger
from opentelemetry import trace

all_inside = asyncio.Barrier(3)

@rt.system("together", every="daily", start="2199-01-01T00:00Z", agents=lambda: ["x", "y", "z"])
async def together(job):
    sentry_sdk.set_tag("mine", job.agent)
    sentry_sdk.set_tag(f"of-{job.agent}", "yes")
    await all_inside.wait()
    trace.get_current_span().set_attribute("mine", job.agent)
    get_task_logger(__name__).warning("inside")
    await all_inside.wait()
    raise PermanentError(job.agent)
"""
MIXED = """
@rt.step("pause")
async def pause(job, items):
    return [await Order.objects.acount()]
"""


def extend(site, source):
    with (site.folder / "tenants/tasks.py").open("a") as tasks:
        tasks.write(source)


@pytest.mark.slow
def test_the_export_keeps_a_cursor_for_each_tenant(site):
    def cursors():
        texts = site.rt.store.moving.memory(["system-export"]).get("system-export", {})
        return texts.get("ada"), texts.get("cy")

    wait_until(lambda: cursors() == ('{"cursor":1}', '{"cursor":3}'), 60)


@pytest.mark.slow
def test_each_async_job_has_its_own_scope_span_and_name_in_the_log(tmp_path):
    with deployed(tmp_path) as site:
        extend(site, INTERLEAVED)
        site.beat()
        worker = site.worker()
        wait_until(lambda: site.rt.get("system-together"), 60)
        parent = site.rt.jobs.wait(site.rt.run("system-together"))
        ids = {job.agent: job.id for job in site.rt.jobs.list(parent=parent.id)}

        def events():
            return [each for each in site.sentry.received("event") if "mine" in each["tags"]]

        def spans():
            return [span for span in site.spans("system-together") if "agent" in span["attributes"]]

        wait_until(lambda: len(events()) == len(spans()) == 3)
        for event in events():
            agent, tags = event["exception"]["values"][0]["value"], event["tags"]
            assert (tags["mine"], tags["agent"], tags["job"]) == (agent, agent, ids[agent])
            assert [name for name in tags if name.startswith("of-")] == [f"of-{agent}"]
        assert {span["attributes"]["mine"]: span["attributes"]["job"] for span in spans()} == ids
        assert len({span["parent_id"] for span in spans()}) == 1  # The pack's, and none is another's child.
        assert all(f"system-together[{id}]: " in worker.logs() for id in ids.values())


@pytest.mark.slow
def test_async_queries_and_plain_steps_on_threads_recover_from_a_restart(tmp_path):
    with PostgresServer(tmp_path) as postgres, deployed(tmp_path, postgres=postgres) as site:
        extend(site, MIXED)
        site.beat()
        site.worker()
        site.wait_for_job("system-export", agent="ada")
        site.shell("from saas import rt; rt.flows.save('mixed', steps=['pause', 'ship'], retry_delay=0.1)")

        def outcomes():
            return {site.rt.jobs.wait(site.rt.run("flow-mixed")).state for _ in range(6)}

        assert outcomes() == {"succeeded"}
        postgres.restart()
        assert outcomes() == {"succeeded"}
