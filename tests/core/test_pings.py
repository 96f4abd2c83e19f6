"""Monitors' URLs, pinged as a beat would."""

import logging

import pytest

from routines import InvalidInput, Skip
from routines_beat.pinger import Pinger
from tests.core.shop import PREFIX, at
from tests.harness import wait_until
from tests.harness.monitor_server import MonitorServer

HOURLY = {"every": "1h", "start": at("01:00")}


@pytest.fixture
def monitor(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr("routines_beat.pinger._DELAYS", (0, 0, 0))
    with MonitorServer() as server:
        yield server


@pytest.fixture
def shop(make_shop, monitor):
    return make_shop(routines_ping_hosts=[monitor.host])


@pytest.fixture
def url(monitor):
    return f"http://{monitor.host}/hush"


def send(rt, beat="one"):
    Pinger(rt.store, rt.catalog.callbacks, beat).send_waiting()


@pytest.mark.parametrize("kind", ["flow", "system", "task", "beat"])
@pytest.mark.parametrize(("error", "ending"), [(None, "/hush"), (OSError("down"), "/hush/fail")])
def test_a_run_of_any_kind_pings_once_at_each_end(shop, rt, clock, monitor, url, kind, error, ending):
    shop.error = error
    shop.hourly("unwatched")
    if kind == "flow":
        shop.hourly(ping_url=url)
    elif kind == "system":
        rt.system("digest", **HOURLY, ping_url=url)(shop.note)
    elif kind == "task":
        rt.register("report", "shop.report", **HOURLY, ping_url=url)
    else:
        shop.app.conf.beat_schedule = {"r": {"task": "shop.report", "schedule": 3600, "ping_url": url}}
    clock.advance("90m")
    assert monitor.targets == []  # No job waits for a monitor.
    send(rt)
    send(rt)
    (job,) = (job for job in clock.jobs() if job.routine != "flow-unwatched")
    assert monitor.targets == [f"/hush/start?rid={job.id}", f"{ending}?rid={job.id}"]


def test_a_fan_out_is_one_run_that_fails_if_an_agent_does(rt, clock, monitor, url):
    rt.agents.save_many(["ada", "bob", "cy"])

    @rt.system("bill", **HOURLY, per_agent=True, ping_url=f"{url}/?create=1")
    def bill(job):
        assert (job.agent, job.slot) != ("bob", at("02:00"))

    clock.advance("150m")
    send(rt)
    assert monitor.paths == ["/hush/start", "/hush/", "/hush/start", "/hush/fail"]
    assert all("?create=1&rid=" in target for target in monitor.targets)


def test_a_skip_by_the_job_succeeds_and_a_slot_that_never_began_is_silent(shop, rt, clock, monitor, url):
    shop.hourly(ping_url=url)
    shop.error = Skip("a holiday")
    clock.advance("1h")
    clock.advance("1h", workers=False)
    rt.jobs.cancel(clock.jobs()[-1].id)
    send(rt)
    assert monitor.paths == ["/hush/start", "/hush"]


@pytest.mark.parametrize(
    ("statuses", "tries", "problem"),
    [([503, 429], 3, None), ([500] * 3, 3, "status 500"), ([404], 1, "status 404"), ([302], 1, "status 302")],
)
def test_tries_are_few_no_redirect_is_followed_and_no_log_has_the_url(
    shop, rt, clock, monitor, url, caplog, statuses, tries, problem
):
    caplog.set_level(logging.DEBUG)
    monitor.statuses += statuses
    shop.hourly(ping_url=url)
    clock.advance("1h")
    send(rt)
    assert monitor.paths == ["/hush/start"] * tries + ["/hush"]
    assert (f"the start ping of flow-news was not delivered: {problem}" in caplog.text) == bool(problem)
    assert "hush" not in caplog.text


def test_a_monitor_that_hangs_holds_up_no_beat_and_pings_keep_their_order(shop, rt, clock, monitor, url):
    shop.hourly(ping_url=url)
    clock.advance("2h")
    monitor.may_answer.clear()
    rt.catalog.callbacks.start(timeout=30)
    send(rt)
    wait_until(lambda: monitor.paths == ["/hush/start"])
    monitor.may_answer.set()
    wait_until(lambda: monitor.paths == ["/hush/start", "/hush"] * 2)


def test_one_beat_pings_until_it_has_gone(shop, rt, clock, store, monitor, url):
    shop.hourly(ping_url=url)
    store.hset(PREFIX + "beats", "one", "{}")
    clock.advance("1h")
    send(rt, "one")
    clock.advance("1h")
    send(rt, "two")
    assert len(monitor.paths) == 2
    store.hdel(PREFIX + "beats", "one")
    send(rt, "two")
    assert len(monitor.paths) == 4


def test_an_unlisted_host_is_refused_and_never_pinged(shop, rt, clock, monitor, url, caplog):
    shop.hourly(ping_url=url)
    clock.advance("1h")
    vars(rt.settings)["ping_hosts"] = ("127.0.0.1",)  # Without the port.
    with pytest.raises(InvalidInput, match=f"add '{monitor.host}' to routines_ping_hosts"):
        shop.hourly("other", ping_url=url)
    send(rt)
    assert monitor.targets == []
    assert "its host is not allowed" in caplog.text


@pytest.mark.parametrize(
    "bad", ["ftp://{}/hush", "http://hush@{}/", "http://{}/hush x", "http://{}9999/hush", "http://[{}/hush"]
)
def test_a_bad_url_is_refused_without_being_quoted(shop, monitor, bad):
    with pytest.raises(InvalidInput, match="ping_url: must be") as caught:
        shop.hourly(ping_url=bad.format(monitor.host))
    assert "hush" not in str(caught.value)
