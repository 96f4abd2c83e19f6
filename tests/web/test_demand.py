"""Queues' demand and limits' use in every face, and what health and `why` say of waiting jobs."""

import json

import pytest
from click.testing import CliRunner
from starlette.testclient import TestClient

from routines import QueueDemand
from routines.cli import main
from routines.cli.context import Context
from routines.web import create_app
from routines_beat.reviewer import Reviewer
from tests.core.shop import Shop, at
from tests.core.test_fairness import digest, save_flows
from tests.operating.checks import check
from tests.web.reading import words
from tests.web.shop import TOKEN, bearer
from tests.web.test_figures import scrape


@pytest.fixture
def site(routines_clock):
    site = Shop(routines_clock)
    site.rt.limit("vendor", running=2, rate="10/m")
    return site


def report_in(rt, *queues):
    """Give the heartbeats of a beat, and of a worker that reads these queues."""
    rt.store.roster.beat_heartbeat("beat", {"host": "here", "pid": 1}, None)
    info = {"name": "w", "host": "here", "pid": 2, "active": 0, "concurrency": 1, "capacity": 1}
    rt.store.roster.worker_heartbeat("worker", info=info, queues=queues, tasks=list, received={})
    Reviewer(rt.store, rt.catalog).count_readers()


def test_demand_counts_what_waits_for_workers_and_not_what_waits_for_a_limit(site):
    rt = site.rt
    save_flows(rt, "ada", 30, queue="slow")
    save_flows(rt, "bob", 9, limits=["vendor"])
    site.clock.advance("1h", workers=False)
    rt.register("report", "shop.report", every="1d", queue="reports")
    rt.store.jobs.put_back([rt.run("report")])
    assert rt.queues() == [
        QueueDemand("celery", demand=2, queued=2, unsent=0, waiting=0, limited=7, running=0, workers=0),
        QueueDemand("reports", demand=1, queued=0, unsent=1, waiting=0, limited=0, running=0, workers=0),
        QueueDemand("slow", demand=30, queued=4, unsent=0, waiting=26, limited=0, running=0, workers=0),
    ]

    with TestClient(create_app(rt, token=TOKEN), headers=bearer(TOKEN)) as client:
        assert [queue["demand"] for queue in client.get("/api/queues").json()["items"]] == [2, 1, 30]
        assert [client.get(f"/api/queues/{name}").json()["demand"] for name in ("slow", "no")] == [30, 0]
        (use,) = client.get("/api/limits").json()["items"]
        assert (use["held"], use["starts"], use["waiting"]) == (2, 2, 7)
        metrics, page = scrape(client), words(client, "/workers")
    assert (metrics["routines_queue_demand", "slow"], metrics["routines_limit_waiting", "vendor"]) == (30, 7)
    assert "4 queued, 0 unsent, 26 waiting their turn; no worker reads it" in page
    assert "2 of 2 places, 2 of 10 starts" in page

    context = Context(None)
    vars(context)["rt"] = rt
    queues, limits, as_json = (
        CliRunner().invoke(main, command, obj=context).output
        for command in ("queues", "limits", "queues --json")
    )
    assert queues.splitlines()[-1].split() == ["slow", "30", "4", "0", "26", "0", "0", "0"]
    assert "2 at once and 10 starts in 1 minute" in limits
    assert json.loads(as_json)[0]["limited"] == 7

    site.clock.advance("1m")
    assert {(queue.demand, queue.limited) for queue in rt.queues()} == {(0, 0)}


def test_running_jobs_count_under_their_queue_and_limits(routines_clock):
    site = Shop(routines_clock, routines_agent_limit=1)
    rt, seen = site.rt, []
    rt.step("look")(lambda job, items: seen.append((rt.queues(), rt.limits())))
    save_flows(rt, "ada", 3, steps=["look"])
    site.clock.advance("1h")
    (queue,), (use,) = seen[0]
    assert (queue.demand, queue.limited, queue.running) == (0, 2, 1)
    assert (use.name, use.running, use.held, use.waiting) == ("routines_agent_limit", 1, None, 2)


def test_health_fails_while_a_limited_job_waits_for_a_queue_that_no_worker_reads(site):
    rt = site.rt
    report_in(rt, "celery")
    save_flows(rt, "ada", 3, at=at("00:00:05"), queue="nobody", limits=["vendor"])
    site.clock.advance(10)
    assert (site.clock.messages, rt.queues()[-1].demand, check(rt, "queues").level) == (0, 3, "ok")

    site.clock.advance(30)
    report_in(rt, "celery")
    assert check(rt, "queues").level == "failure"
    assert "No worker reads the queue 'nobody'" in check(rt, "queues").message

    report_in(rt, "nobody")
    site.clock.advance(2)
    assert (len(site.ran), check(rt, "queues").level) == (3, "ok")


@pytest.mark.parametrize("agents", [2, 5])  # The last has its record, or several have none yet.
def test_why_names_the_limit_that_a_fan_out_waits_for(site, agents):
    site.rt.limit("slow", rate="1/10m")
    digest(site, agents, limits=["slow"])
    site.clock.advance("61m")
    report_in(site.rt, "celery")
    found = site.rt.why("system-digest")
    assert found.verdict == "running"
    assert found.details[0].endswith("It waits for the limit 'slow'.")


def test_why_says_that_no_worker_reads_a_fan_outs_queue(site):
    digest(site, 5, limits=["vendor"], queue="nobody", start=at("00:00:01"))
    report_in(site.rt, "celery")
    site.clock.advance(2)
    found = site.rt.why("system-digest")
    assert (found.verdict, "-Q nobody" in found.advice) == ("stalled", True)


def test_why_tells_of_a_manual_run_that_waits_beside_a_slot_that_ran(site):
    site.rt.limit("slow", rate="1/10m")
    site.hourly(limits=["slow"])
    site.clock.advance("61m")
    site.rt.run("flow-news")
    site.clock.advance()
    report_in(site.rt, "celery")
    found = site.rt.why("flow-news")
    assert found.verdict == "ran"
    assert "A manual run has not ended. It waits for the limit 'slow'." in found.details
