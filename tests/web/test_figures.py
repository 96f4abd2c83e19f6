"""`rt.stats` and the metrics, against what really ran."""

import re
from collections import Counter
from datetime import timedelta
from pathlib import Path

import pytest
import yaml
from prometheus_client.parser import text_string_to_metric_families


def pass_minutes(rt, clock, count, **options):
    """Turn the clock with a beat's heartbeat each minute, which samples the counters."""
    for _ in range(count):
        rt.store.roster.beat_heartbeat("test", {}, None)
        clock.advance(60, **options)


def scrape(client):
    families = text_string_to_metric_families(client.get("/metrics").text)
    return {(s.name, *s.labels.values()): s.value for family in families for s in family.samples}


@pytest.fixture
def busy_minutes(rt, clock):
    """Five slots each of a routine that succeeds, one that fails and a paused one. The last are late."""
    start = clock.now + timedelta(seconds=30)
    for id, step in (("good", "fetch"), ("bad", "fail"), ("held", "fetch")):
        rt.flows.save(id, every=60, start=start, steps=[step])
    for id in ("flow-held", "system-digest"):
        rt.pause(id)
    pass_minutes(rt, clock, 4)
    pass_minutes(rt, clock, 1, workers=False)
    clock.advance()


@pytest.mark.usefixtures("busy_minutes")
def test_activity_puts_each_run_in_its_minute(rt):
    activity = rt.stats.activity("1h")
    assert [period.jobs for period in activity.periods if period.jobs] == [{"failed": 1, "succeeded": 1}] * 5
    assert activity.total.jobs == rt.stats.activity("24h").total.jobs == {"failed": 5, "succeeded": 5}
    assert [p.lateness.mean for p in activity.periods if p.lateness.starts] == [0, 0, 0, 0, 30]
    assert (activity.total.lateness.mean, activity.total.lateness.p95) == (6, 30)


@pytest.mark.usefixtures("busy_minutes")
def test_old_runs_leave_the_window(rt, clock):
    rt.pause_all()
    pass_minutes(rt, clock, 61)
    assert rt.stats.activity("1h").total.jobs == {}
    assert rt.stats.activity("6h").total.jobs == {"failed": 5, "succeeded": 5}


@pytest.mark.usefixtures("busy_minutes")
def test_metrics_count_what_happened(client, rt):
    rt.backlogs.push("warm", ["a", "b"])
    figures = scrape(client)
    assert figures["routines_jobs_total", "failed"] == figures["routines_jobs_total", "succeeded"] == 5
    assert figures["routines_jobs_total", "lost"] == 0
    assert figures["routines_skips_total", "paused"] == sum(
        skip.count for id in ("flow-held", "system-digest") for skip in rt.skips(id)
    )
    buckets = [
        figures["routines_lateness_seconds_bucket", bound] for bound in ("0.05", "5.0", "30.0", "+Inf")
    ]
    assert (buckets, figures["routines_lateness_seconds_sum",]) == ([8, 8, 10, 10], 60)
    assert figures["routines_backlog_items", "warm", "waiting"] == 2
    assert figures["routines_check_failing", "workers"] == 1
    assert not any("flow-" in label for key in figures for label in key)


def test_the_example_alerts_name_real_metrics(client):
    rules = yaml.safe_load((Path(__file__).parents[2] / "examples/alerts.yml").read_text())["groups"][0][
        "rules"
    ]
    used = {name for rule in rules for name in re.findall(r"routines_\w+", rule["expr"])}
    assert len(used) > 5
    assert used <= set(re.findall(r"routines_\w+", client.get("/metrics").text))


def test_the_forecast_is_what_then_runs(rt, clock):
    clock.advance("10m")
    rt.agents.save("gone", active=False)
    rt.pause("system-digest")
    timings = [
        {"every": "100m"},
        {"cron": "*/20 9-10 * * *", "tz": "Asia/Kolkata"},
        {"every": "7m", "max_runs": 12},
        {"every": "25m", "end": clock.now + timedelta(hours=3)},
        {"at": clock.now + timedelta(hours=5)},
        {"at": clock.now + timedelta(days=5)},
        {"every": "hourly", "agent": "gone"},
    ]
    rt.register_many([{"id": f"r{n}", "task": "shop.report", **timing} for n, timing in enumerate(timings)])
    hours = [hour for hour in rt.stats.forecast().hours if hour.slots]
    clock.advance(86_399.999)
    ran = Counter(job.slot.replace(minute=0, second=0, microsecond=0) for job in clock.jobs())
    assert {hour.start: hour.slots for hour in hours} == ran


def test_a_large_forecast_is_a_close_estimate_and_says_so(client, rt):
    intervals = [1] * 3 + [60] * 100 + [3600] * 2000 + [43_200] * 2000
    rt.register_many([{"id": n, "task": "shop.report", "every": every} for n, every in enumerate(intervals)])
    forecast = rt.stats.forecast()
    assert forecast.examined == 400
    expected = sum(86_400 / every for every in intervals)
    assert sum(hour.slots for hour in forecast.hours) == pytest.approx(expected, rel=0.1)
    assert "Estimated from 400 of the 4,10" in client.get("/").text
