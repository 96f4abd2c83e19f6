"""The example's digest. Its slots are a day apart, so past ones are backfilled."""

from datetime import UTC, datetime

from tests.harness import wait_until


def test_the_digest_follows_each_tenants_zone_and_holidays(site):
    rt = site.rt
    wait_until(lambda: rt.get("system-digest") and rt.agents.get("ada") and rt.agents.get("cy"))

    # From Saturday to Tuesday. Monday, 12 January is a holiday of Ada's, in Tokyo.
    for id in rt.backfill("system-digest", "2026-01-10", "2026-01-13T23:00").jobs:
        rt.jobs.wait(id)

    def runs(agent):
        jobs = rt.jobs.list(routine="system-digest", agent=agent)
        return sorted((job.slot, job.state, job.reason) for job in jobs if job.trigger == "backfill")

    def utc(day, hour):
        return datetime(2026, 1, day, hour, tzinfo=UTC)

    assert runs("ada") == [(utc(12, 0), "skipped", "a holiday"), (utc(13, 0), "succeeded", None)]
    assert runs("cy") == [(utc(12, 17), "succeeded", None), (utc(13, 17), "succeeded", None)]
    assert ("2026-01-13",) in site.sql("SELECT date FROM tenants_digest WHERE tenant_id = 'ada'")
