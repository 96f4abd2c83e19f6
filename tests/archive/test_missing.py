"""`missing`, `why` and `backfill` read on into the archive."""

import pytest

from tests.core.shop import PREFIX, at, contents, hours
from tests.core.test_deadlines import check
from tests.core.test_missing import ID, invoice, rows, served  # noqa: F401
from tests.harness.archives import copy_all, move_to_archive, sql


def test_who_was_missed_is_known_once_redis_has_no_record(shop, rt, clock, invoice):  # noqa: F811
    invoice()
    invoice.failing = {"bob"}
    rt.agents.pause("cy")
    clock.advance("90m")
    invoice.failing.clear()
    rt.agents.resume("cy")
    move_to_archive(rt, clock)
    assert clock.jobs() == []

    page = rt.missing(ID)
    assert (rows(page), page.known_since) == ([("bob", 1, "failed"), ("cy", 1, "paused")], None)
    assert [rt.why(ID, agent=agent).verdict for agent in ("ada", "bob")] == ["ran", "failed"]
    assert [rt.backfill(ID, at(), agent=agent).slots for agent in ("ada", "bob")] == [[], hours(1)]
    rt.backfill(ID, at())
    clock.advance()
    move_to_archive(rt, clock)
    assert (served(shop), rows(rt.missing(ID))) == ([("ada", 1), ("bob", 1), ("cy", 1)], [])


def test_a_fan_out_that_redis_lost_halfway_owes_those_that_the_archive_lacks(shop, rt, clock, invoice, store):  # noqa: F811
    rt.limit("vendor", rate="4/d")
    invoice(limits=["vendor"])
    clock.advance("150m")
    copy_all(rt, clock)
    store.flushall()
    rt.store.outages.note_loss(rt.store.link.now())
    clock.advance()
    rt.agents.save_many(["ada", "bob", "cy"])

    assert rows(rt.missing(ID)) == [("bob", 2, "lost"), ("cy", 2, "lost")]
    assert rt.backfill(ID, at()).forgotten == hours(2)
    rt.backfill(ID, at(), force=True)
    clock.advance()
    assert served(shop) == [(agent, hour) for agent in ("ada", "bob", "cy") for hour in (1, 2)]
    assert rows(rt.missing(ID)) == []


@pytest.mark.parametrize("cause", ["retired", "rejected"])
def test_after_a_loss_no_newcomer_is_run_for_an_earlier_slot(shop, rt, clock, invoice, store, cause):  # noqa: F811
    tenants = ["ada", "leaver"]
    rt.source("tenants", of="agents")(lambda: tenants)
    invoice([])
    clock.advance("5m")
    tenants.remove("leaver")
    if cause == "rejected":
        tenants.clear()
        rt.sources.drop("tenants", ["ada", "leaver"])
    clock.advance("85m")
    tenants.append("newcomer")
    clock.advance("5m")
    copy_all(rt, clock)
    store.flushall()
    rt.store.outages.note_loss(rt.store.link.now())
    clock.advance("5m")

    assert rt.missing(ID).known_since > at("01:00")
    assert rt.backfill(ID, at()).forgotten == hours(1)
    clock.advance()
    assert ("newcomer", 1) not in served(shop)
    advice = {"retired": "even one that joined later", "rejected": "Add or activate an agent"}[cause]
    assert advice in rt.why(ID, at("01:00")).advice


def test_an_erased_agent_is_on_no_roll(rt, clock, invoice, store):  # noqa: F811
    rt.limit("vendor", rate="1/d")
    invoice(["ada", "bob", "zelda"], limits=["vendor"])
    clock.advance("150m")
    assert ("zelda", 2, "overlapped") in rows(rt.missing(ID))
    rt.agents.erase("zelda")
    assert "zelda" not in str(contents(store))
    assert rows(rt.missing(ID)) == [("ada", 2, "waiting"), ("bob", 2, "overlapped"), ("bob", 1, "waiting")]


@pytest.mark.parametrize("lost_at", ["01:04", "01:20"])
def test_a_deadline_outlives_redis(rt, clock, invoice, store, lost_at):  # noqa: F811
    invoice(deadline="5m")
    invoice.failing = {"bob"}
    clock.advance_to(at(lost_at))
    invoice.failing.clear()
    copy_all(rt, clock)
    store.flushall()
    rt.store.outages.note_loss(rt.store.link.now())
    store.hset(PREFIX + "meta", "epoch", rt.store.link.now())  # As a beat's heartbeat would.
    clock.advance()
    rt.agents.save_many(["ada", "bob", "cy"])

    clock.advance("20s")
    assert check(rt).level == ("ok" if lost_at == "01:04" else "failure")
    clock.advance("1m")
    assert check(rt).message.endswith("for 1 agent (1 failed): bob.")
    rt.backfill(ID, at())
    clock.advance()
    assert check(rt).level == "ok"


def test_a_waiver_outlives_redis_and_goes_with_an_erased_agent(shop, rt, clock, store, url):
    def declare():
        rt.agents.save("ada")
        shop.hourly(agent="ada", attempts=1)

    declare()
    shop.error = ValueError("no")
    clock.advance("150m")
    rt.waive("flow-news", at("01:00"), note="By hand")
    copy_all(rt, clock)
    store.flushall()
    rt.store.outages.note_loss(rt.store.link.now())
    declare()
    assert rows(rt.missing("flow-news")) == [("ada", 2, "failed")]
    rt.agents.erase("ada")
    assert not sql(url, "SELECT * FROM routines_waivers")


def test_a_failure_that_only_the_archive_has_is_served_as_its_refusal_says(shop, rt, clock):
    shop.hourly(attempts=1)
    shop.error = ValueError("no")
    clock.advance("90m")
    shop.error = None
    assert rt.backfill("flow-news", at(), force=True).jobs == []
    move_to_archive(rt, clock)
    assert "backfill its slot with `force`" in rt.jobs.plan_retry(rt.missing("flow-news")[0].job.id).refusal
    assert rt.backfill("flow-news", at()).forgotten == hours(1)
    rt.backfill("flow-news", at(), force=True)
    clock.advance()
    assert (rows(rt.missing("flow-news")), rt.backfill("flow-news", at(), force=True).jobs) == ([], [])
