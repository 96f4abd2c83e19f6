"""Sources on the test clock."""

from contextlib import suppress

import pytest
from celery import Celery
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from routines import Conflict, InvalidInput, NotAllowed, NotFound, Routines
from routines.definitions.source_rows import read_rows
from routines.definitions.sync import Sync
from routines.store.sources import SyncSuperseded
from tests.core.shop import PREFIX, at, contents
from tests.harness import free_port

SYNC = "system-source.reports"


def report(id, **fields):
    return {"id": id, "task": "shop.report", "args": [id], "every": "hourly", "start": at("01:00"), **fields}


def once(id, time):
    return {"id": id, "task": "shop.report", "args": [id], "at": at(time)}


def ids(rt, kind="task"):
    return sorted(routine.id for routine in rt.list(kind=kind))


def check(rt):
    return next(check for check in rt.health().checks if check.name == "sources")


def test_rows_run_and_follow_the_source_on_its_interval(shop, rt, clock, table):
    reports = table(rows=[report("a"), report("b")])
    reports.rows = [report("a", args=["new"]), report("c")]
    clock.advance("1m")
    assert ids(rt) == ["a", "c"]
    clock.jump("58m")
    clock.advance("1m")
    assert sorted(shop.values()) == ["c", "new"]
    assert [(job.trigger, job.reason) for job in clock.jobs(SYNC)[:2]] == [
        ("sync", "2 created"),
        ("schedule", "1 updated, 1 created, 1 retired"),
    ]
    assert (rt.audit()[0].by, rt.audit()[0].target) == ("source reports", "a and 2 more")
    assert (rt.sources.get("reports").owned, check(rt).level) == (2, "ok")


def test_the_clock_syncs_as_it_starts(routines_clock):
    rt = Routines(Celery("other", broker="nowhere://", set_as_current=False))
    rt.allow("shop.*")
    rt.source("reports")(lambda: [report("a", agent=7)])
    rt.source("tenants", of="agents")(lambda: [7])
    routines_clock(rt)
    assert (rt.get("a").agent, rt.agents.get(7).source) == ("7", "tenants")


def test_the_clock_leaves_out_idle_syncs_and_follows_what_a_job_changes(shop, rt, clock, table):
    table("tenants", ["ada"], of="agents")
    reports = table()

    @rt.system("plan", at=at("12:00", day=10))
    def plan(job):
        reports.rows = [{"id": "soon", "task": "shop.report", "at": at("12:05", day=10)}]

    clock.advance("30d")
    assert ([run.at for run in shop.ran], check(rt).level) == ([at("12:05", day=10)], "ok")
    assert reports.reads < 12


def test_the_clock_passes_over_paused_schedules_and_the_syncs_between_their_slots(shop, rt, clock, table):
    tables = [table("tenants", ["ada"], of="agents"), table(rows=[report("a", agent="ada")]), table("more")]
    shop.hourly(every="10s", missed="all")
    rt.pause("flow-news")
    rt.agents.pause("ada")

    clock.advance("30d")

    assert sum(table.reads for table in tables) < 20
    assert shop.ran == []
    assert shop.skips() == [("paused", at("01:00"), at(day=30), (30 * 24 - 1) * 360 + 1)]
    rt.resume("flow-news")
    clock.advance("10s")
    assert shop.slots() == [at("00:00:10", day=30)]


def test_reconcile_before_a_first_boot_counts_on_the_agents_that_a_source_will_make(rt):
    rt.source("tenants", of="agents")(lambda: range(50))
    rt.source("reports")(lambda: [report(f"r{n}", agent=n) for n in range(51)])

    assert [found.routine for found in rt.reconcile().findings if found.kind == "invalid"] == ["r50"]


def test_unchanged_rows_write_nothing(rt, store, table):
    table("tenants", [{"id": "ada", "active": True}], of="agents")
    table("feeds", [{"id": "news", "every": "daily", "steps": ["note"]}], of="flows")
    table(rows=[report(n, agent="ada") for n in range(1500)])

    def writes():
        return store.info("persistence")["rdb_changes_since_last_save"]

    for source in rt.catalog.registry.sources.values():
        before, kept = writes(), contents(store)
        Sync(rt.store, rt.catalog, source).run()
        assert {key for key, value in contents(store).items() if kept[key] != value} <= {
            "sources",
            "sync_reports",
        }
        assert writes() - before == 2


def test_calls_coalesce_and_one_during_a_sync_is_not_lost(rt, clock, table):
    reports = table(rows=[report("a")])

    def edit_behind_the_query():
        reports.rows = [report("b")]
        rt.sync("reports")

    reports.rows.append(edit_behind_the_query)
    for _ in range(50):
        rt.sync("reports")
        clock.advance(workers=False)
    assert clock.messages == 1
    clock.advance()
    assert (reports.reads, ids(rt)) == (3, ["b"])


def test_sync_is_safe_while_redis_is_down_and_names_a_misspelt_source(rt, table):
    away = Routines(Celery(broker=f"redis://127.0.0.1:{free_port()}", set_as_current=False))
    away.source("reports")(list)
    assert (away.sync("reports"), away.sync("declared elsewhere"), away.sync()) == (False, False, False)
    table()
    with pytest.raises(NotFound, match="did you mean 'reports'"):
        rt.sync("report")


def test_an_empty_answer_can_be_undone_within_a_day(shop, rt, clock, table, sync):
    @rt.step("fresh")
    def fresh(job, items):
        return job.unseen(["x"])

    flows = [{"id": id, "every": "2h", "steps": ["fresh", "note"]} for id in ("news", "held")]
    feeds = table("feeds", flows, of="flows", every="daily")
    rt.pause("flow-held", "by hand")
    clock.advance("1h")
    timer = rt.get("flow-news").timer

    feeds.rows = []
    sync()
    assert (ids(rt, "flow"), rt.flows.get("news"), rt.reconcile().findings) == ([], None, [])
    with pytest.raises(NotFound, match="retired at 2030-01-07 01:00:00 UTC, as its source"):
        rt.why("flow-news")
    clock.advance("10m")
    feeds.rows = flows
    sync()
    assert (rt.get("flow-news").timer, rt.get("flow-held").pause.note) == (timer, "by hand")
    clock.advance("2h")
    assert (shop.values(), shop.states()) == ([["x"]], ["succeeded"] * 2)

    feeds.rows = []
    sync()
    clock.jump("25h")
    clock.advance()
    feeds.rows = flows
    sync()
    clock.advance("1h")
    assert (rt.get("flow-held").pause, shop.values()) == (None, [["x"]] * 3)


def test_a_retired_flows_memory_is_kept_for_a_day(shop, rt, clock, table, sync):
    @rt.step("count")
    def count(job, items):
        job.memory["runs"] = job.memory.get("runs", 0) + 1
        return [job.memory["runs"]]

    feeds = table("feeds", (rows := [{"id": "news", "steps": ["count", "note"]}]), of="flows", every="weekly")
    for absence in ("23h", "25h", "1s"):
        rt.flows.run("news")
        clock.advance()
        feeds.rows = []
        sync()
        clock.advance(absence)
        feeds.rows = rows
        sync()
    assert shop.values() == [[1], [2], [1]]


def test_what_has_run_out_does_not_run_again_on_its_return(shop, clock, table, sync):
    reports = table(rows=(rows := [once("a", "00:10"), report("b", max_runs=1)]), every="daily")
    clock.advance("90m")
    reports.rows = []
    sync()
    reports.rows = rows
    sync()
    clock.advance("3h")
    assert shop.values() == ["a", "b"]


def test_a_slot_that_has_come_runs_though_its_row_is_gone(shop, rt, clock, table):
    feeds = table("feeds", [{"id": "news", "at": at("00:10"), "steps": ["note"]}], of="flows", every="daily")
    reports = table(
        rows=[once("queued", "00:10"), once("due", "00:20"), once("later", "00:30")], every="daily"
    )
    clock.advance("10m", workers=False)
    clock.jump("11m")
    feeds.rows = reports.rows = []
    rt.reconcile(apply=True)
    clock.advance("1h")
    assert sorted(run.routine for run in shop.ran) == ["due", "flow-news", "queued"]


@pytest.mark.parametrize("answer", [[report("c"), OSError("no route to postgres://u:secret@db")], None])
def test_a_source_that_fails_retires_nothing(rt, clock, sync, answer):
    rows = [[report("a"), report("b")]]

    def rows_or_error():
        for row in rows[0]:
            if isinstance(row, Exception):
                raise row
            yield row

    rt.source("reports")(lambda: rows[0] and rows_or_error())
    sync()
    rows[0] = answer
    sync()
    assert {"a", "b"} <= set(ids(rt))
    assert (check(rt).level, "retired nothing" in check(rt).message) == ("failure", True)
    assert "secret" not in check(rt).message
    assert ("returned None" in check(rt).message) == (answer is None)
    rows[0] = [report("a")]
    clock.advance("10s")
    assert (ids(rt), check(rt).level) == (["a"], "ok")


@pytest.mark.parametrize(
    ("fields", "problem"),
    [
        ({"every": "sometimes"}, "every:"),
        ({"task": "os.system"}, "may not run"),
        ({"agent": "nobody"}, "no agent is named 'nobody'"),
        ({"args": [object()]}, "cannot be serialised"),
        ({"colour": "red"}, "not a field"),
    ],
)
def test_a_bad_row_is_named_keeps_its_last_form_and_stops_no_other(rt, table, sync, fields, problem):
    reports = table(rows=[report("a"), report("b"), report("gone")])
    before = rt.get("a")
    reports.rows = [report("a", **fields), report("b", label="new"), 7, report("b")]
    sync()
    assert (ids(rt), rt.get("a"), rt.get("b").label) == (["a", "b"], before, "new")
    source = rt.sources.get("reports")
    assert (source.bad_rows, problem in source.problems["a"], "twice" in source.problems["b"]) == (
        3,
        True,
        True,
    )
    assert (check(rt).level, "a (" in check(rt).message) == ("failure", True)
    assert ("rt.allow('os.system')" in check(rt).advice) == ("task" in fields)


def test_a_row_that_is_as_before_is_checked_again_when_the_code_or_the_store_changes(rt, store, table, sync):
    table(rows=[report("a"), report("b", task=rt.app.tasks["shop.report"])])
    store.hset(f"{PREFIX}routines", "b", store.hget(f"{PREFIX}routines", "a"))
    sync()
    assert rt.get("b").args == ["b"]
    rt.catalog.registry.allowed.clear()
    for _ in range(2):
        sync()
        assert sorted(rt.sources.get("reports").problems) == ["a", "b"]


def test_a_source_may_yield_one_dict_again_and_again(rt, sync):
    @rt.source("reports")
    def reports():
        row = report("a")
        for id in "ab":
            row["id"] = row["args"][0] = id
            yield row

    sync()
    assert [rt.get(id).args for id in "ab"] == [["a"], ["b"]]


def test_an_answer_with_no_good_row_retires_nothing(rt, table, sync):
    reports = table(rows=[report("a")])
    reports.rows = [object() for _ in range(150)]
    sync()
    source = rt.sources.get("reports")
    assert (ids(rt), source.bad_rows, len(source.problems)) == (["a"], 150, 100)


@pytest.mark.parametrize(
    ("of", "old", "new"),
    [
        ("routines", [report("a", label="old")], [report("a", label="new")]),
        ("routines", [], [report("a", label="new")]),
        ("routines", [report("a")], []),
        ("agents", [{"id": "a", "active": False}], ["a"]),
        ("agents", [], ["a"]),
    ],
)
def test_an_older_sync_never_overwrites_a_newer(rt, store, table, of, old, new):
    reports, after = table(of=of), {}

    def sync():
        Sync(rt.store, rt.catalog, rt.catalog.registry.sources["reports"]).run()

    def overtake():
        reports.rows = new
        sync()
        after.update(contents(store))

    reports.rows = [*old, overtake]
    with pytest.raises(SyncSuperseded):
        sync()
    assert contents(store) == after


def test_agents_are_in_place_before_what_they_own(rt, table, sync):
    tenants, reports = table("tenants", of="agents"), table()
    tenants.rows, reports.rows = [{"id": "ada", "metadata": {"plan": "pro"}}], [report("a", agent="ada")]
    sync("reports")
    agent = rt.agents.get("ada")
    assert (ids(rt), agent.metadata, agent.source, check(rt).level) == (
        ["a"],
        {"plan": "pro"},
        "tenants",
        "ok",
    )


def test_a_column_that_becomes_null_clears_an_agents_field(rt, table, sync):
    tenants = table(
        "tenants", [{"id": id, "tz": "Asia/Tokyo", "metadata": {"n": 1}} for id in "ab"], of="agents"
    )
    tenants.rows = [{"id": "a", "tz": None, "metadata": None}, {"id": "b"}]
    sync()
    assert [(agent.tz, agent.metadata) for agent in rt.agents.list()] == [
        (None, {}),
        ("Asia/Tokyo", {"n": 1}),
    ]


def test_unused_text_columns_may_be_empty(rt, table):
    blank = {"cron": "", "rrule": "", "tz": ""}
    table(rows=[report("a", **blank), report("b", **blank | {"every": None, "rrule": "FREQ=DAILY"})])
    assert (ids(rt), check(rt).level) == (["a", "b"], "ok")
    rt.step("idle")(lambda job, items: None)
    table("feeds", [{"id": "news", "steps": ["idle"], "cron": ""}], of="flows")
    assert rt.sources.get("feeds").problems["flow-news"].startswith("cron:")


def test_a_retired_routine_points_to_its_runs(rt, clock, table, sync):
    reports = table(rows=[once("a", "00:01")])
    clock.advance("1m")
    reports.rows = []
    sync()
    with pytest.raises(NotFound, match="`routines jobs list --routine a` has its runs"):
        rt.why("a")
    assert [job.state for job in rt.jobs.list(routine="a")] == ["succeeded"]


def test_why_says_where_a_sources_agent_is_made_active(rt, table, sync):
    tenants = table(
        "tenants", [{"id": "ada", "active": False}, "bob", "cy"], of="agents", edit_at="the admin"
    )
    table(rows=[report(id, agent=id) for id in ("ada", "bob", "cy")])
    rt.agents.save("bob", active=False)
    tenants.rows.remove("cy")
    sync()
    assert rt.why("ada").advice == "Activate its agent in the admin."
    assert "agents save bob --active" in rt.why("bob").advice
    assert "once its source yields it again" in rt.why("cy").advice


def test_a_retired_agent_is_inactive_for_a_day_and_then_deleted(rt, clock, table, sync):
    tenants = table("tenants", (rows := ["ada", "bob", "cy"]), of="agents", every="daily")
    rt.agents.save("bob", active=False)
    rt.agents.pause("ada")
    rt.register(**report("own", agent="cy"))
    tenants.rows = []
    sync()
    assert [agent.active for agent in rt.agents.list()] == [False] * 3
    tenants.rows = rows
    sync()
    assert [(agent.active, agent.status) for agent in rt.agents.list()] == [
        (True, "paused"),
        (False, "inactive"),
        (True, "active"),
    ]
    tenants.rows = []
    sync()
    clock.jump("25h")
    clock.advance()
    assert [(agent.id, agent.active) for agent in rt.agents.list()] == [("cy", False)]


def test_a_source_adopts_what_it_yields_and_retires_only_its_own(rt, table, sync):
    rt.register_many([report("adopted", start=None), report("nobodys")])
    timer = rt.get("adopted").timer
    reports, others = (
        table(rows=[report("adopted", start=None), report("both")]),
        table("others", [report("other")]),
    )
    assert (rt.get("adopted").timer, rt.get("adopted").source) == (timer, "reports")
    assert [rt.get(id).owner for id in ("adopted", "nobodys", SYNC)] == ["source", None, "code"]

    others.rows.append(report("both", label="second"))
    sync()
    assert (rt.get("both").label, "the source 'reports' yields it too" in check(rt).message) == (None, True)
    reports.rows = []
    sync("reports")
    assert ids(rt) == ["nobodys", "other"]
    sync("others")
    assert (rt.get("both").source, check(rt).level) == ("others", "ok")


def test_an_edit_that_the_owner_would_undo_is_refused(shop, rt, clock, store, table):
    flow = {"id": "news", "every": "daily", "steps": ["note"]}
    table("tenants", [{"id": "ada", "active": True}], of="agents", edit_at="the admin")
    table("feeds", [flow], of="flows", edit_at="the admin")
    rt.agents.save("cy")
    table(rows=[report("a", agent="cy")], edit_at="the admin")
    before = contents(store)
    for edit in (
        lambda: rt.register(**report("a", agent="cy", every="daily")),
        lambda: rt.register_many([report("new"), report("a")]),
        lambda: rt.unregister("a"),
        lambda: rt.flows.save(**flow | {"steps": ["make"]}),
        lambda: rt.flows.apply({"agents": ["new"], "flows": [flow | {"label": "x"}]}),
        lambda: rt.flows.delete("news"),
        lambda: rt.agents.save("ada", active=False),
        lambda: rt.agents.delete("ada"),
        lambda: rt.agents.delete("cy", with_routines=True),
    ):
        with pytest.raises(Conflict, match=r"belongs to the source '\w+'.*change it in the admin"):
            edit()
    assert rt.flows.apply({"flows": []}, prune=True) == []
    assert rt.register(**report("a", agent="cy")) == "unchanged"
    assert contents(store) == before

    assert rt.agents.save("ada", active=True, metadata={"not": "given by the source"}) == "updated"
    rt.pause("a")
    rt.run("a")
    clock.advance("2m")
    assert (shop.values().count("a"), rt.get("a").status) == (1, "paused")


def test_a_source_that_leaves_the_code_lets_go_and_retires_nothing(rt, clock, store, table):
    table(rows=[report("a")])
    table("others")
    del rt.catalog.registry.sources["reports"], rt.catalog.registry.systems["source.reports"]
    rt.reconcile(apply=True)
    assert (rt.get("a").owner, rt.register(**report("a", label="mine"))) == (None, "updated")
    clock.jump("25h")
    clock.advance()
    assert (store.keys("*owned:*"), store.hkeys(f"{PREFIX}sources")) == ([], ["others"])


def test_pausing_a_source_freezes_it(rt, clock, table, sync):
    reports = table(rows=[report("a")])
    rt.pause(SYNC)
    reports.rows = []
    sync()
    clock.advance("5m")
    assert [(f.kind, f.repaired) for f in rt.reconcile(apply=True).findings] == [("orphaned", False)]
    assert (ids(rt), check(rt).level) == (["a"], "advice")
    rt.resume(SYNC)
    clock.advance()
    assert ids(rt) == []


def test_health_names_a_source_that_no_worker_syncs(rt, clock, table):
    table()
    clock.advance("5m", workers=False)
    assert (check(rt).level, check(rt).message) == (
        "failure",
        "The source 'reports' has not synced for 5 minutes.",
    )


def test_reconcile_compares_with_the_source(rt, store, table):
    reports = table(rows=[report(id) for id in ("same", "changed", "gone", "damaged")])
    reports.rows[1:3] = report("changed", label="x"), report("new"), report("bad", every=-1)
    store.hset(f"{PREFIX}routines", "damaged", "?")
    before = contents(store)
    found = {
        "changed": "drifted",
        "new": "missing",
        "gone": "orphaned",
        "bad": "invalid",
        "damaged": "drifted",
    }
    coverage = rt.reconcile()
    assert ({f.routine: f.kind for f in coverage.findings}, coverage.covered) == (found, 2)
    assert contents(store) == before
    assert {f.routine for f in rt.reconcile(apply=True).findings if not f.repaired} == {"bad"}
    assert [finding.routine for finding in rt.reconcile().findings] == ["bad"]


def test_after_a_loss_of_data_no_slot_runs_again(shop, clock, store, table, sync):
    rows = [once("past", "00:10"), once("coming", "03:00"), report("daily", every="daily", start=None)]
    table(rows=rows, every="daily")
    clock.advance("2h")
    store.flushall()
    store.hset(f"{PREFIX}meta", mapping={"lost": 1, "epoch": int(clock.now.timestamp() * 1000)})
    sync()
    clock.advance("20h")
    assert sorted(shop.values()) == ["coming", "daily", "past"]


def test_a_backup_holds_a_sources_timers_and_leaves_its_rows_to_it(rt, clock, store, table, sync):
    rt.register(**report("a", label="before the source"))
    older = rt.export()
    table("tenants", ["ada"], of="agents")
    reports = table(rows=[report("a", start=None, agent="ada"), report("gone")])
    timer, backup = rt.get("a").timer, rt.export()
    assert [change.outcome for change in rt.import_(older) if change.kind == "routine"] == ["skipped"]

    store.flushall()
    clock.jump("1s")
    rt.import_(backup)
    del reports.rows[1]
    sync()
    assert (ids(rt), rt.get("a").timer) == (["a"], timer)


@settings(max_examples=15, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    st.lists(st.tuples(st.sampled_from("xy"), st.sets(st.sampled_from("abcd")), st.booleans()), max_size=8)
)
def test_the_store_holds_what_each_source_last_yielded_first(rt, clock, store, steps):
    store.flushall()
    owners = {}
    for name in {"x", "y"} - rt.catalog.registry.sources.keys():
        rt.source(name)(list)
    clock.advance()
    for name, yielded, fails in steps:

        def read(ids=yielded, fails=fails):
            yield from read_rows("routines", lambda: map(report, ids), rt.catalog)
            if fails:
                raise OSError

        with suppress(OSError):
            Sync(rt.store, rt.catalog, rt.catalog.registry.sources[name]).run(read)
        free = {id for id in yielded if owners.get(id, name) == name}
        if not fails and (free or not yielded):
            owners = {id: owner for id, owner in owners.items() if owner != name} | dict.fromkeys(free, name)
        assert {routine.id: routine.source for routine in rt.list(kind="task")} == owners


def test_allow_takes_patterns(rt):
    rt.allow("shop.tasks.*", "*.daily")
    for task in ("shop.tasks.send", "shop.tasks.mail.send", "billing.daily"):
        rt.register("a", task, every="daily")
    for task in ("shop.tasksx", "Shop.tasks.send", "other.shop.tasks.send"):
        with pytest.raises(NotAllowed):
            rt.register("a", task, every="daily")
    rt.allow("*")
    with pytest.raises(NotAllowed):
        rt.register("a", "celery.starmap", every="daily")


@pytest.mark.parametrize(
    ("name", "options", "function", "message"),
    [
        ("x", {"of": "agent"}, list, "did you mean 'agents'"),
        ("x", {"every": "often"}, list, "every:"),
        ("x", {}, lambda job: [], r"must take \(\)"),
        ("reports", {}, list, "declared twice"),
        ("django-celery-beat", {}, list, "the library uses"),
    ],
)
def test_a_mistake_in_a_declaration_is_named(rt, table, name, options, function, message):
    table()
    with pytest.raises(InvalidInput, match=message):
        rt.source(name, **options)(function)
