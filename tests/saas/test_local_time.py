"""The example's digest. Its slots are a day apart, so past ones are backfilled."""

from datetime import UTC, datetime

import pytest

from tests.harness import wait_until


@pytest.mark.slow
def test_the_digest_follows_each_tenants_zone_and_holidays(site):
    rt = site.rt
    wait_until(lambda: rt.get("system-digest") and rt.agents.get("ada") and rt.agents.get("cy"))

    # From Saturday to Tuesday. Monday, 12 January is a holiday of Ada's, in Tokyo.
    for id in rt.backfill("system-digest", "2026-01-10", "2026-01-13T23:00", force=True).jobs:
        rt.jobs.wait(id)

    def runs(agent):
        jobs = rt.jobs.list(routine="system-digest", agent=agent)
        return sorted((job.slot, job.state, job.reason) for job in jobs if job.trigger == "backfill")

    def utc(day, hour):
        return datetime(2026, 1, day, hour, tzinfo=UTC)

    assert runs("ada") == [(utc(12, 0), "skipped", "a holiday"), (utc(13, 0), "succeeded", None)]
    assert runs("cy") == [(utc(12, 17), "succeeded", None), (utc(13, 17), "succeeded", None)]
    assert ("2026-01-13",) in site.sql("SELECT date FROM tenants_digest WHERE tenant_id = 'ada'")


def test_a_tenant_that_was_paused_is_listed_and_then_served_alone(site):
    rt, day = site.rt, ("2026-02-03", "2026-02-03T23:00")
    wait_until(lambda: rt.get("system-digest") and rt.agents.get("ada") and rt.agents.get("cy"))

    def backfill(**only):
        return [rt.jobs.wait(id) for id in rt.backfill("system-digest", *day, **only).jobs]

    def missing():
        return [(run.agent, run.reason) for run in rt.missing("system-digest", since=day[0], until=day[1])]

    rt.agents.pause("cy")
    backfill(force=True)
    rt.agents.resume("cy")
    assert missing() == [("cy", "paused")]
    assert ([job.agent for job in backfill(agent="cy")], missing()) == (["cy"], [])
