"""Agents that a source leaves out for a while are served when they are back."""

import pytest

from tests.core.shop import at
from tests.core.test_missing import ID, invoice, rows, served  # noqa: F401

AGENTS = [f"t{n}" for n in range(10)]


@pytest.fixture
def tenants(table):
    return table("tenants", AGENTS, of="agents")


def sources_check(rt):
    return next(check for check in rt.health().checks if check.name == "sources")


@pytest.mark.parametrize(("missed", "made_up"), [("latest", [2]), ("all", [1, 2]), ("skip", [])])
@pytest.mark.parametrize("kept", [5, 0])
def test_they_get_what_missed_allows(shop, rt, clock, invoice, tenants, sync, missed, made_up, kept):  # noqa: F811
    invoice([], missed=missed)
    rt.register("own", "shop.report", args=["own"], agent="t9", cron="0 * * * *", missed=missed)
    tenants.rows = AGENTS[:kept]
    clock.advance("150m")
    assert rows(rt.missing(agent="t9")) == [("t9", hour, "retired") for hour in (2, 2, 1, 1)]
    assert {job.state for job in clock.jobs(ID) if not job.parent} == {"partial" if kept else "skipped"}
    assert f"retired {10 - kept} of its 10 rows" in sources_check(rt).message
    assert "a source had retired" in rt.why(ID, agent="t9").summary

    tenants.rows = AGENTS
    sync()
    sync()
    back = [(agent, hour) for agent in ("own", *AGENTS[kept:]) for hour in made_up]
    assert served(shop) == sorted([(agent, hour) for agent in AGENTS[:kept] for hour in (1, 2)] + back)
    assert {run.slot.hour for run in rt.missing()} == {1, 2} - set(made_up)
    assert sources_check(rt).level == "ok"


def test_those_that_vanish_during_a_fan_out(shop, rt, clock, invoice, tenants, sync):  # noqa: F811
    rt.limit("vendor", rate="2/m")
    invoice([], limits=["vendor"])
    clock.advance_to(at("01:00:30"))
    tenants.rows = []
    clock.advance("10m")
    assert (len(shop.ran) < 10, clock.jobs(ID)[0].state) == (True, "partial")
    tenants.rows = AGENTS
    clock.advance("10m")
    assert served(shop) == [(agent, 1) for agent in AGENTS]


def test_an_agent_that_is_dropped_switched_off_or_gone_for_a_day_is_not_owed(rt, clock, invoice, tenants):  # noqa: F811
    invoice([], every="daily")
    tenants.rows = [*AGENTS[3:], {"id": "t0", "active": False}]
    rt.sources.drop("tenants", ["t1"])
    clock.advance("90m")
    assert rows(rt.missing(ID)) == [("t2", 1, "retired")]
    clock.advance("23h")
    assert rows(rt.missing(ID)) == []


def test_a_fan_out_waits_for_the_first_sync_of_its_agents(shop, rt, clock, invoice, table):  # noqa: F811
    invoice([], every="daily")
    tenants = table("tenants", [ConnectionError("the database is away")], of="agents", every="10m")
    clock.advance("65m")
    assert "waits for the first sync of the source 'tenants'" in rt.why(ID).summary
    assert rows(rt.missing(ID)) == [(None, 1, "waiting")]
    tenants.rows = AGENTS
    clock.advance("15m")
    assert served(shop) == [(agent, 1) for agent in AGENTS]


@pytest.mark.parametrize(
    "edit",
    [
        {"rrule": "FREQ=DAILY;UNTIL=20300101"},
        {"end": at(day=-1)},
        {"rrule": "FREQ=DAILY;COUNT=1", "exclude": [at("09:00")]},
    ],
)
@pytest.mark.parametrize("row", [{"task": "shop.report"}, {"steps": ["note"]}])
def test_a_rule_that_is_edited_to_end_before_it_starts_has_no_more_slots(
    shop, rt, clock, table, sync, row, edit
):
    row = {"id": "report", "rrule": "FREQ=DAILY", "start": at("09:00"), **row}
    reports = table(rows=[row], of="flows" if "steps" in row else "routines")
    reports.rows = [row | edit]
    clock.advance("10h")
    (routine,) = (routine for routine in rt.list() if routine.source)
    assert (shop.ran, routine.status, rt.sources.get("reports").bad_rows) == ([], "finished", 0)
    assert rt.reconcile().findings == []
