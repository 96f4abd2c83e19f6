"""Who was owed a run and has not had it, and how a backfill serves exactly those."""

from collections import Counter

import pytest

from routines import Conflict, InvalidInput, NotFound, PermanentError, Skip
from tests.core.shop import PREFIX, at, contents, hours

ID = "system-invoice"


@pytest.fixture
def invoice(shop, rt):
    """Declare an hourly schedule for these agents. It fails for those in `failing`."""

    def declare(agents=("ada", "bob", "cy"), supplied=None, **timing):
        timing = {"every": "hourly", "start": at("01:00"), **timing}

        @rt.system("invoice", per_agent=True, agents=supplied, **timing)
        def run(job):
            if job.agent in declare.failing:
                raise PermanentError("no card")
            if job.agent in declare.skipping:
                raise Skip("paused")
            shop.note(job, job.agent)

        shop.clock.advance()
        rt.agents.save_many(agents)

    declare.failing, declare.skipping = set(), set()
    return declare


def rows(page):
    return [(run.agent, run.slot.hour, run.reason) for run in page]


def served(shop):
    return sorted((run.value, run.slot.hour) for run in shop.ran)


def test_each_agent_is_listed_with_its_reason_and_a_backfill_serves_exactly_those(
    shop, rt, clock, invoice, store
):
    invoice(["fine", "failing", "paused", "skipping", "inactive"])
    invoice.failing, invoice.skipping = {"failing"}, {"skipping"}
    rt.agents.pause("paused")
    rt.agents.save("inactive", active=False)
    clock.advance("90m")
    rt.agents.save_many(["newcomer", {"id": "inactive", "active": True}])
    before = contents(store)

    page = rt.missing(ID)
    assert rows(page) == [("failing", 1, "failed"), ("paused", 1, "paused")]
    assert (page[0].job.error, page.total, page.known_since) == ("PermanentError: no card", 2, None)
    assert (
        rows(rt.missing(agent="paused")) == rows(rt.missing(limit=1, offset=1)) == [("paused", 1, "paused")]
    )
    assert rows(rt.missing(ID, until=at("01:00"))) == rows(rt.missing(ID, since=at("01:01"))) == []
    assert contents(store) == before

    invoice.failing.clear()
    rt.agents.resume("paused")
    assert rt.backfill(ID, at()).slots == hours(1)
    assert (rt.backfill(ID, at()).jobs, {run.reason for run in rt.missing(ID)}) == ([], {"waiting"})
    clock.advance()
    assert served(shop) == [("failing", 1), ("fine", 1), ("paused", 1)]
    assert (rows(rt.missing(ID)), rt.backfill(ID, at()).already_ran) == ([], hours(1))
    assert rt.why(ID).verdict == "ran"


def test_an_agent_that_was_paused_over_a_slot_is_backfilled_alone(shop, rt, clock, invoice):
    invoice()
    rt.agents.pause("bob")
    rt.agents.pause("cy")
    clock.advance("90m")
    parent = clock.jobs(ID)[0]
    assert (parent.state, parent.reason) == ("partial", "2 of 3 agents were left out")
    assert rt.why(ID).advice.startswith("Resume those that are paused")
    rt.agents.resume("bob")
    rt.agents.resume("cy")
    answer = rt.why(ID, agent="bob")
    assert (answer.verdict, "--agent bob`" in answer.advice) == ("paused", True)
    assert rt.why(ID, agent="ada").verdict == "ran"

    assert [rt.backfill(ID, at(), agent=agent).slots for agent in ("ada", "bob", "bob")] == [[], hours(1), []]
    clock.advance()
    assert (served(shop), rows(rt.missing(ID))) == ([("ada", 1), ("bob", 1)], [("cy", 1, "paused")])
    assert (rt.why(ID).verdict, rt.why(ID, agent="bob").verdict) == ("partial", "ran")
    rt.backfill(ID, at())
    clock.advance()
    assert served(shop) == [("ada", 1), ("bob", 1), ("cy", 1)]


@pytest.mark.parametrize("first", ["retry", "retry child", "backfill", "backfill agent"])
def test_a_retry_and_a_backfill_each_clear_a_row_and_never_both_run_it(shop, rt, clock, invoice, first):
    invoice()
    invoice.failing = {"bob"}
    clock.advance("90m")
    invoice.failing.clear()
    parent, child = clock.jobs(ID)[0], rt.missing(ID)[0].job
    ways = {
        "retry": lambda: rt.jobs.retry(parent.id),
        "retry child": lambda: rt.jobs.retry(child.id),
        "backfill": lambda: rt.backfill(ID, at()),
        "backfill agent": lambda: rt.backfill(ID, at(), agent="bob"),
    }
    ways[first]()
    for _ in range(2):
        for way in ways.values():
            clock.jump("3s")
            try:
                way()
            except Conflict:
                continue
        clock.advance()
    assert (served(shop), rows(rt.missing(ID))) == ([("ada", 1), ("bob", 1), ("cy", 1)], [])


def test_a_slot_that_no_beat_ran_is_owed_to_those_that_were_there(shop, rt, clock, invoice):
    invoice(["ada", "bob"])
    clock.jump("90m")
    rt.agents.save("cy")
    clock.jump("1h")
    assert Counter((run.slot.hour, run.reason) for run in rt.missing(ID)) == {
        (2, "waiting"): 3,
        (1, "missed"): 2,
    }
    clock.advance()
    assert rows(rt.missing(ID)) == [("ada", 1, "missed"), ("bob", 1, "missed")]
    answer = rt.why(ID)
    assert (answer.verdict, f"routines missing {ID}" in answer.advice) == ("ran", True)

    assert [rt.backfill(ID, at(), agent=agent).slots for agent in ("ada", "cy")] == [hours(1), []]
    rt.backfill(ID, at())
    clock.advance()
    assert [agent for agent, hour in served(shop) if hour == 1] == ["ada", "bob"]
    assert rows(rt.missing(ID)) == []
    assert "missing" not in rt.why(ID).advice


@pytest.mark.parametrize("overlap", ["skip", "replace"])
def test_an_overloaded_fan_out_accounts_for_every_agent_in_level_memory(
    shop, rt, clock, invoice, store, overlap
):
    agents = [f"agent-{n}" for n in range(600)]
    rt.limit("vendor", rate="20/h")
    invoice(agents, limits=["vendor"], overlap=overlap)
    clock.advance("150m")
    rolls = store.hgetall(PREFIX + "rolls")
    clock.advance("3h")

    assert store.hgetall(PREFIX + "rolls") == rolls
    page = rt.missing(ID)
    assert {"waiting", "overlapped"} <= {run.reason for run in page}
    everyone = sorted((agent, hour) for agent in agents for hour in range(1, 6))
    assert sorted(served(shop) + [(run.agent, run.slot.hour) for run in page]) == everyone
    left_out = next(run for run in page if run.reason == "overlapped")
    assert rt.why(ID, left_out.slot, agent=left_out.agent).verdict == "overlap"


def test_a_pause_that_holds_a_child_and_a_cancel_are_reasons_too(rt, clock, invoice):
    rt.limit("vendor", rate="1/d")
    invoice(limits=["vendor"])
    clock.advance("61m")
    rt.agents.pause("bob")
    clock.advance("1m")
    assert rows(rt.missing(ID)) == [("bob", 1, "paused"), ("cy", 1, "waiting")]
    assert rt.backfill(ID, at()).jobs == []
    rt.jobs.cancel(clock.jobs(ID)[0].id)
    assert rows(rt.missing(ID)) == [("bob", 1, "cancelled"), ("cy", 1, "cancelled")]


def test_a_routine_with_one_job_a_slot(shop, rt, clock):
    rt.agents.save("ada")
    shop.hourly(agent="ada", attempts=1)
    shop.error = ValueError("no")
    clock.advance("1h")
    shop.error = None
    rt.pause("flow-news")
    clock.advance("1h")
    rt.flows.run("news")  # At the very time of a slot, whose work it is not.
    clock.advance()
    rt.resume("flow-news")
    clock.jump("150m")
    clock.advance()
    assert rows(rt.missing(agent="ada")) == [("ada", 3, "missed"), ("ada", 2, "paused"), ("ada", 1, "failed")]
    rt.jobs.retry(rt.missing("flow-news")[2].job.id)
    assert rt.backfill("flow-news", at(), agent="ada").slots == hours(2, 3)
    clock.advance()
    assert rows(rt.missing("flow-news")) == []


def test_an_agent_that_was_switched_off_or_deleted_is_owed_nothing(rt, clock, invoice):
    invoice()
    invoice.failing = {"ada", "bob", "cy"}
    clock.advance("90m")
    rt.agents.save("ada", active=False)
    rt.agents.delete("bob")
    assert rows(rt.missing(ID)) == [("cy", 1, "failed")]


def test_it_says_where_the_records_end_and_a_backfill_stops_there(make_shop):
    shop = make_shop(routines_keep_jobs=2)
    rt = shop.rt
    rt.agents.save_many(["ada", "bob"])
    rt.system("invoice", per_agent=True, every="hourly", start=at("01:00"))(shop.note)
    shop.clock.advance("270m")
    rt.run("system-routines.retention")
    page = rt.missing(ID)
    assert (page.total, at("02:00") < page.known_since < at("04:00")) == (0, True)
    assert rt.missing(ID, since=at("04:00")).known_since is None
    for agent in (None, "ada"):
        plan = rt.backfill(ID, at(), agent=agent)
        assert (plan.jobs, plan.forgotten[:2]) == ([], hours(1, 2))


def test_a_local_schedule_owes_each_agent_its_own_slot(shop, rt, clock, invoice):
    zones = {"ada": "UTC", "bob": "Europe/Berlin", "cy": "Europe/Berlin"}
    agents = [{"id": id, "tz": zone} for id, zone in zones.items()]
    invoice(agents, every=None, start=None, cron="0 9 * * *", local=True)
    rt.agents.pause("bob")
    clock.advance("10h")
    rt.agents.resume("bob")
    assert rows(rt.missing(ID)) == [("bob", 8, "paused")]
    assert [rt.why(ID, agent=agent).slot.hour for agent in zones] == [9, 8, 8]
    assert rt.backfill(ID, at(), agent="ada").slots == []
    rt.backfill(ID, at())
    clock.advance()
    assert served(shop) == [("ada", 9), ("bob", 8), ("cy", 8)]


def test_an_agent_that_the_function_leaves_out_is_refused_and_not_listed(rt, clock, invoice):
    wanted = ["ada", "bob"]
    invoice(supplied=lambda: wanted)
    rt.run(ID, agent="bob")
    wanted.remove("bob")
    for call in (lambda: rt.run(ID, agent="bob"), lambda: rt.backfill(ID, at(), agent="bob")):
        with pytest.raises(NotFound, match="does not give 'bob'"):
            call()
    clock.jump("150m")
    clock.advance()
    assert rows(rt.missing(ID)) == [("ada", 1, "missed")]
    assert [len(rt.agents.schedules(agent)) for agent in ("ada", "bob")] == [1, 0]


def test_why_tells_of_a_slot_from_while_the_routine_was_disabled_though_it_was_retimed(shop, rt, clock):
    shop.hourly()
    clock.advance("90m")
    shop.hourly(enabled=False)
    clock.advance("2h")
    shop.hourly(every="30m")
    clock.advance("1h")
    answer = rt.why("flow-news", at("02:10"))
    assert (answer.slot, answer.verdict) == (at("02:00"), "disabled")
    assert (rt.why("flow-news", at("01:10")).verdict, rows(rt.missing("flow-news"))) == ("ran", [])


@pytest.mark.parametrize(
    ("given", "error", "message"),
    [
        ({"id": "flow-new"}, NotFound, "flow-news"),
        ({"id": "flow-news", "agent": "ada"}, InvalidInput, "agent: 'flow-news' is neither"),
        ({"since": at("02:00"), "until": at("01:00")}, InvalidInput, "until: lies before since"),
        ({"limit": 0}, InvalidInput, "limit"),
    ],
)
def test_a_bad_question_is_refused(shop, rt, given, error, message):
    shop.hourly()
    with pytest.raises(error, match=message):
        rt.missing(**given)


def test_a_backfill_after_a_retiming_serves_the_old_slots_and_invents_none(shop, rt, clock, invoice):
    invoice(["ada", "bob"])
    invoice.failing = {"bob"}
    clock.advance("90m")
    invoice.failing.clear()
    rt.pause(ID)
    clock.advance("1h")
    rt.resume(ID)
    del rt.catalog.registry.systems["invoice"]
    invoice(["newcomer"], every=None, start=None, cron="15 * * * *")
    assert rows(rt.missing(ID)) == [("ada", 2, "paused"), ("bob", 2, "paused"), ("bob", 1, "failed")]

    assert rt.backfill(ID, at()).slots == hours(1, 2)
    assert rt.backfill(ID, at()).slots == []
    clock.advance()
    assert (served(shop), rows(rt.missing(ID))) == ([("ada", 1), ("ada", 2), ("bob", 1), ("bob", 2)], [])


def test_a_backfill_runs_a_plain_routines_missing_slot_after_a_retiming(rt, clock):
    rt.step("nothing")(lambda job, items: None)
    rt.flows.save("report", cron="0 1 * * *", steps=["nothing"])
    rt.pause("flow-report")
    clock.advance("2h")
    rt.resume("flow-report")
    rt.flows.save("report", cron="0 20 * * *", steps=["nothing"])
    assert rt.backfill("flow-report", at()).slots == hours(1)
    clock.advance()
    assert rows(rt.missing("flow-report")) == []


def test_erasing_the_one_that_failed_leaves_the_fan_outs_end_where_it_was(rt, clock, invoice):
    invoice()
    invoice.failing = {"bob"}
    clock.advance("90m")
    rt.agents.erase("bob")
    job = rt.why(ID).job
    assert (job.state, job.ended_at) == ("succeeded", at("01:00"))


def test_a_backfill_serves_an_agent_whose_old_zone_nobody_is_in(shop, rt, clock, invoice):
    invoice([{"id": "ada", "tz": "Asia/Tokyo"}], every=None, start=None, cron="0 11 * * *", local=True)
    rt.pause(ID)
    clock.advance("3h")
    rt.resume(ID)
    rt.agents.save("ada", tz="Europe/Berlin")
    assert rows(rt.missing(ID)) == [("ada", 2, "paused")]
    rt.backfill(ID, at())
    rt.backfill(ID, at())
    clock.advance()
    assert (served(shop), rows(rt.missing(ID))) == ([("ada", 2)], [])


@pytest.mark.parametrize("agent", [None, "bob"])
def test_an_agent_that_was_off_for_a_while_is_owed_the_slots_at_which_it_was_on(
    shop, rt, clock, invoice, agent
):
    invoice(["ada"])
    clock.jump("90m")
    for is_active in (True, False, True, False, True):  # From 01:30, an hour each.
        rt.agents.save("bob", active=is_active)
        clock.jump("1h")
    clock.advance()
    assert rows(rt.missing(ID, agent="bob")) == [("bob", 4, "missed"), ("bob", 2, "missed")]
    rt.backfill(ID, at(), agent=agent)
    clock.advance()
    assert [hour for name, hour in served(shop) if name == "bob"] == [2, 4, 6]


@pytest.mark.parametrize("removal", ["delete", "erase"])
def test_an_agents_spells_are_bounded_and_go_with_it(rt, clock, invoice, store, removal):
    invoice(["bob"])
    clock.jump("150m")
    for is_active in (False, True) * 25:
        rt.agents.save("bob", active=is_active)
    assert len(store.hget(PREFIX + "spells", "bob").split()) == 2 * 20
    getattr(rt.agents, removal)("bob")
    assert not store.exists(PREFIX + "spells")


@pytest.mark.parametrize("is_backfilled", [True, False])
def test_why_says_that_a_slot_ran_once_those_left_out_have_gone(rt, clock, invoice, is_backfilled):
    invoice()
    rt.agents.pause("bob")
    clock.advance("90m")
    rt.agents.resume("bob")
    if is_backfilled:
        rt.backfill(ID, at())
    rt.agents.save("bob", active=False)
    clock.advance()
    answer = rt.why(ID)
    assert (answer.verdict, answer.summary) == ("ran", "It has run for every agent that is owed it.")


def test_a_backfill_holds_a_slot_that_owes_only_paused_and_retired_agents(shop, rt, clock, invoice):
    tenants, closed = ["ada", "bob", "cy", "di"], []
    rt.source("tenants", of="agents")(lambda: tenants)
    invoice([], then=closed.append)
    clock.advance("5m")
    invoice.failing = {"ada"}
    rt.agents.pause("bob")
    tenants.remove("cy")
    clock.advance("1h")
    (run,) = rt.jobs.list(routine=ID)
    assert run.reason == "3 of 4 agents did not succeed"

    invoice.failing.clear()
    assert rt.backfill(ID, at()).slots == hours(1)
    clock.advance()
    assert not rt.jobs.require(run.id).mended
    result = rt.backfill(ID, at())
    clock.advance()
    assert (result.slots, result.held, len(closed)) == ([], hours(1), 2)
    assert rt.why(ID).advice.startswith("Resume those that are paused and have their source yield those")

    tenants.append("cy")
    rt.agents.resume("bob")
    clock.advance("5m")
    rt.backfill(ID, at())
    clock.advance()
    assert served(shop) == [(agent, 1) for agent in sorted(tenants)]
    assert rt.jobs.require(run.id).mended


def test_why_promises_no_next_run_to_an_agent_that_gets_none(rt, clock, invoice):
    tenants = ["ada", "paused", "retired", {"id": "off", "active": False}, {"id": "bad", "tz": "Mars"}]
    rt.source("tenants", of="agents")(lambda: tenants)
    invoice([])
    clock.advance("61m")
    tenants.remove("retired")
    rt.agents.pause("paused")
    clock.advance("5m")
    assert [rt.why(ID, agent=agent).details[-2] for agent in ("ada", "paused", "retired", "off")] == [
        "Its next run is at 2030-01-07 02:00:00 UTC.",
        "'paused' is paused, so its next slot will be skipped.",
        "'retired' is retired by a source, so its next slot will be skipped.",
        "'off' is not active, so it gets no more runs.",
    ]
    for agent, cause in (
        ("bad", "its row in the source 'tenants' is bad: tz:"),
        ("nobody", "no agent is named"),
    ):
        with pytest.raises(NotFound, match=cause):
            rt.why(ID, agent=agent)


@pytest.mark.parametrize("agents", [["bob"], ["ada", "bob"]])
def test_why_advises_no_retry_that_a_pause_would_refuse(rt, clock, invoice, agents):
    invoice(agents)
    invoice.failing = {"bob"}
    clock.advance("90m")
    assert all("jobs retry" in rt.why(ID, agent=agent).advice for agent in (None, "bob"))
    rt.agents.pause("bob")
    assert all(rt.why(ID, agent=agent).advice.startswith("Resume those") for agent in (None, "bob"))


def test_slots_with_no_deadline_are_waived_through_a_time(rt, clock, invoice):
    invoice()
    invoice.failing = {"bob"}
    clock.advance("210m")
    assert rt.waive(ID, through=at("02:30"), note="the next run has fetched those") == 2
    assert rows(rt.missing(ID)) == [("bob", 3, "failed")]
    with pytest.raises(Conflict, match="owes nothing by then"):
        rt.waive(ID, through=at("02:30"), note="again")
    with pytest.raises(InvalidInput, match="lies before the slot"):
        rt.waive(ID, at("03:00"), through=at("02:30"), note="both")


def test_why_names_an_older_owed_slot_beside_other_advice(rt, clock, invoice):
    invoice()
    invoice.failing = {"bob"}
    clock.advance("150m")
    answer = rt.why(ID)
    assert "jobs retry" in answer.advice
    assert any("01:00:00" in line and f"routines missing {ID}" in line for line in answer.details)


def redeclare(rt, invoice, **timing):
    del rt.catalog.registry.systems["invoice"]
    invoice([], **timing)


@pytest.mark.parametrize("agent", [None, "bob"])
def test_a_backfill_runs_a_slot_that_nobody_is_owed_only_by_force(shop, rt, clock, invoice, agent):
    timing = {"every": None, "start": None, "cron": "0 * * * *"}
    clock.advance("90m")
    invoice(["ada", "bob"], **timing)
    clock.advance("1h")
    redeclare(rt, invoice, enabled=False, **timing)
    clock.advance("1h")
    redeclare(rt, invoice, **timing)

    plan = rt.backfill(ID, at("01:00"), agent=agent)
    assert (plan.jobs, plan.not_owed, plan.already_ran) == ([], hours(1, 3), hours(2))
    assert rt.backfill(ID, at("01:00"), agent=agent, force=True).slots == hours(1, 3)
    clock.advance()
    assert [hour for name, hour in served(shop) if name == "bob"] == [1, 2, 3]


@pytest.mark.parametrize("agent", [None, "bob"])
def test_a_slot_that_was_backfilled_while_an_agent_was_off_is_owed_on_its_return(
    shop, rt, clock, invoice, agent
):
    invoice()
    rt.pause(ID)
    clock.advance("90m")
    rt.resume(ID)
    rt.agents.save("bob", active=False)
    clock.advance("1m")
    rt.backfill(ID, at())
    clock.advance("1m")
    rt.agents.save("cy", active=False)
    clock.advance("1m")
    assert rows(rt.missing(ID)) == []

    rt.agents.save_many({"id": id, "active": True} for id in ("bob", "cy"))
    assert rows(rt.missing(ID, agent=agent)) == [("bob", 1, "inactive")]
    rt.backfill(ID, at(), agent=agent)
    clock.advance()
    assert (served(shop), rows(rt.missing(ID))) == ([("ada", 1), ("bob", 1), ("cy", 1)], [])


@pytest.mark.parametrize("away", ["worker", "beat"])
@pytest.mark.parametrize("agent", [None, "bob"])
def test_a_late_slot_is_for_those_that_were_active_when_it_came(shop, rt, clock, invoice, away, agent):
    invoice(["ada", "bob", "returner"], missed="all", overlap="allow")
    rt.agents.save("returner", active=False)
    clock.jump("70m") if away == "beat" else clock.advance("70m", workers=False)
    rt.agents.save_many(["joiner", {"id": "returner", "active": True}, {"id": "bob", "active": False}])
    clock.advance("1m")
    assert (served(shop), rows(rt.missing(ID)), rt.why(ID).verdict) == ([("ada", 1)], [], "ran")
    assert rt.backfill(ID, at(), agent="joiner").not_owed == [at("01:00")]

    rt.agents.save("bob", active=True)
    assert rows(rt.missing(ID, agent=agent)) == [("bob", 1, "inactive")]
    rt.backfill(ID, at(), agent=agent)
    clock.advance()
    assert (served(shop), rows(rt.missing(ID))) == ([("ada", 1), ("bob", 1)], [])


def test_an_agent_that_is_off_when_its_turn_comes_is_owed_on_its_return(shop, rt, clock, invoice):
    rt.limit("vendor", rate="1/10m")
    invoice(every="1d", limits=["vendor"], deadline="1h")
    clock.advance("61m")
    rt.agents.save("cy", active=False)
    clock.advance("2h")
    assert (rows(rt.missing(ID)), rt.get(ID).recent[0].state) == ([], "succeeded")

    rt.agents.save("cy", active=True)
    clock.advance("10m")
    assert rows(rt.missing(ID)) == [("cy", 1, "inactive")]
    assert [check.level for check in rt.health().checks if check.name == "deadlines"] == ["failure"]
    assert "backfill" in rt.why(ID, agent="cy").advice


def test_a_slot_before_the_first_sync_is_for_all_that_it_brings(shop, rt, clock):
    is_up = False

    @rt.source("tenants", of="agents")
    def tenants():
        assert is_up, "the database is down"
        yield from ["ada", "cy"]

    rt.system("invoice", per_agent=True, every="1d", start=at("01:00"))(lambda job: shop.note(job, job.agent))
    clock.advance("70m")
    is_up = True
    clock.advance("1h")
    assert served(shop) == [("ada", 1), ("cy", 1)]


@pytest.mark.parametrize("has_workers", [False, True])
@pytest.mark.parametrize("how", ["backfill", "retry"])
def test_serving_an_earlier_slot_costs_the_next_one_nobody(shop, rt, clock, invoice, how, has_workers):
    rt.limit("vendor", rate="1/5m")
    invoice(limits=["vendor"])
    invoice.failing = {"ada", "bob", "cy"}
    clock.advance("119m")
    invoice.failing = set()
    rt.backfill(ID, at()) if how == "backfill" else rt.jobs.retry(clock.jobs(ID)[0].id)
    clock.advance("2m", workers=has_workers)
    clock.advance("50m")
    assert served(shop) == [(agent, hour) for agent in ("ada", "bob", "cy") for hour in (1, 2)]
    assert rows(rt.missing(ID)) == []


def test_one_agents_failing_retries_neither_degrade_nor_pause_the_schedule(rt, clock, invoice):
    invoice(pause_after=3)
    invoice.failing = {"bob"}
    clock.advance("210m")
    rt.backfill(ID, at())
    clock.advance("1m")
    assert rows(rt.missing(ID)) == [("bob", hour, "failed") for hour in (3, 2, 1)]
    assert rt.get(ID).status == "active"


def test_one_slot_waits_behind_a_backfill_and_further_ones_overlap(shop, rt, clock):
    shop.hourly()
    rt.pause("flow-news")
    clock.advance("150m")
    rt.resume("flow-news")
    rt.backfill("flow-news", at())
    clock.advance("2h", workers=False)
    clock.advance()
    assert shop.slots() == hours(1, 2, 3)
    assert [(run.slot.hour, run.reason) for run in rt.missing("flow-news")] == [(4, "overlapped")]


def test_agents_are_left_out_by_disabling_a_fan_out_halfway(shop, rt, clock, invoice):
    rt.limit("vendor", rate="1/h")
    invoice(every="1d", limits=["vendor"])
    clock.advance("61m")
    redeclare(rt, invoice, every="1d", limits=["vendor"], enabled=False)
    clock.advance("3h")
    assert (clock.jobs(ID)[0].state, clock.jobs(ID)[0].reason) == ("partial", "2 of 3 agents were left out")
    assert rows(rt.missing(ID)) == [("bob", 1, "disabled"), ("cy", 1, "disabled")]
    assert "backfill" in rt.why(ID, at("01:00"), agent="bob").advice

    redeclare(rt, invoice, every="1d")
    rt.backfill(ID, at())
    clock.advance()
    assert (served(shop), rows(rt.missing(ID))) == ([("ada", 1), ("bob", 1), ("cy", 1)], [])


@pytest.mark.parametrize("is_retired", [True, False])
def test_a_fan_out_whose_schedule_goes_halfway_does_not_succeed(rt, clock, invoice, is_retired):
    rt.limit("vendor", rate="1/h")
    invoice(every="1d", limits=["vendor"])
    clock.advance("61m")
    del rt.catalog.registry.systems["invoice"]
    if not is_retired:
        rt.store.timers.remove([ID])
    clock.advance("12h")
    assert (clock.jobs(ID)[0].state, clock.jobs(ID)[0].reason) == ("partial", "2 of 3 agents did not succeed")
