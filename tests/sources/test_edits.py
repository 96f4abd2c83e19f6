"""`rt.sources.put` and `drop`, on the test clock."""

import pytest
from celery import Celery

from routines import Conflict, InvalidInput, NotAllowed, NotFound, Routines
from routines.definitions.planner import Planner
from routines.store.agents import AgentStore
from tests.core.shop import at, contents
from tests.harness import free_port
from tests.sources.test_syncing import ids, report


def test_rows_apply_at_once_and_the_next_sync_finds_nothing_to_do(shop, rt, clock, table, sync):
    reports = table(rows=[report("a"), report("b"), report("c")])
    reports.rows = [report("a", start=at("00:30")), report("c"), report("d")]

    assert rt.sources.put("reports", [reports.rows[0], reports.rows[2]])
    assert rt.sources.drop("reports", ["b", "never-there"])

    assert (ids(rt), rt.get("a").next_run, reports.reads) == (["a", "c", "d"], at("00:30"), 1)
    assert (rt.audit()[0].by, rt.audit()[0].target) == ("source reports", "b")
    with pytest.raises(Conflict, match="belongs to the source"):
        rt.unregister("d")
    sync()
    assert rt.sources.get("reports").changes == {}


def test_flows_and_agents_are_retired_and_come_back_as_they_were(rt, table):
    flow = {"id": 7, "agent": "ada", "every": "hourly", "steps": ["note"]}
    table("tenants", ["ada"], of="agents")
    table("news", [flow], of="flows")
    slot = rt.get("flow-7").next_run

    rt.sources.drop("news", [7])
    rt.sources.drop("tenants", ["ada"])
    assert (rt.get("flow-7"), rt.agents.get("ada").active) == (None, False)

    rt.sources.put("tenants", ["ada"])
    rt.sources.put("news", [flow])
    assert (rt.get("flow-7").next_run, rt.agents.get("ada").active) == (slot, True)


def test_a_source_that_has_never_synced_owns_what_is_put(rt, clock):
    rows = [report("a")]
    rt.source("reports")(lambda: rows)
    assert rt.sources.put("reports", rows)

    rows.clear()
    assert ids(rt) == ["a"]
    rt.sync()
    clock.advance()
    assert ids(rt) == []


@pytest.mark.parametrize("is_mid_write", [False, True])
def test_a_sync_that_read_earlier_undoes_nothing_and_the_next_one_rules(
    rt, table, sync, monkeypatch, is_mid_write
):
    reports = table(rows=[report("edited"), report("dropped"), report("gone")])

    def edit():
        rt.sources.put("reports", [report("edited", args=["newest"]), report("added")])
        rt.sources.drop("reports", ["dropped"])

    reports.rows = [report("edited", args=["new"]), report("dropped", args=["new"]), report("other")]
    if is_mid_write:
        before_next_call(monkeypatch, Planner, "_claim_owed_slots", edit)
    else:
        reports.rows.append(edit)
    sync()

    assert (ids(rt), rt.get("edited").args) == (["added", "edited", "other"], ["newest"])
    assert rt.sources.get("reports").status == "synced"
    reports.rows = reports.rows[:3]
    sync()
    assert (ids(rt), rt.get("edited").args) == (["dropped", "edited", "other"], ["new"])


@pytest.mark.parametrize("is_mid_write", [False, True])
def test_nor_does_a_sync_of_agents(rt, table, sync, monkeypatch, is_mid_write):
    tenants = table("tenants", [{"id": id, "active": True} for id in ("edited", "dropped")], of="agents")

    def edit():
        rt.sources.put("tenants", [{"id": "edited", "active": False}, "added"])
        rt.sources.drop("tenants", ["dropped"])

    before_next_call(monkeypatch, AgentStore, "save", edit) if is_mid_write else tenants.rows.append(edit)
    sync()

    active = {agent.id: agent.active for agent in rt.agents.list()}
    assert active == {"added": True, "dropped": False, "edited": False}


def before_next_call(monkeypatch, owner, name, action):
    method = getattr(owner, name)

    def once(*args, **kwargs):
        monkeypatch.setattr(owner, name, method)
        action()
        return method(*args, **kwargs)

    monkeypatch.setattr(owner, name, once)


@pytest.mark.parametrize(
    ("row", "error", "message"),
    [
        (report("b", every="often"), InvalidInput, r"every: .*\(in 'b'\)"),
        (report("b", task="os.system"), NotAllowed, "task: "),
        (report("b", agent="nobody"), InvalidInput, "agent: "),
        (report("a"), InvalidInput, "given twice"),
        (report("theirs"), InvalidInput, "the source 'others' yields it too"),
        (report(None), InvalidInput, "row number 2"),
        ("b", InvalidInput, "row number 2"),
    ],
)
def test_a_bad_row_is_refused_and_nothing_is_stored(rt, store, table, row, error, message):
    table(), table("others", [report("theirs")])
    before = contents(store)

    with pytest.raises(error, match=message):
        rt.sources.put("reports", [report("a"), row])

    assert contents(store) == before


def test_mistaken_calls_are_refused_and_another_sources_row_is_not_dropped(rt, table):
    table(), table("others", [report("theirs")])

    with pytest.raises(NotFound, match="did you mean 'reports'"):
        rt.sources.put("report", [])
    with pytest.raises(InvalidInput, match="rows: must be a list"):
        rt.sources.put("reports", report("a"))
    with pytest.raises(InvalidInput, match="ids: must be a list"):
        rt.sources.drop("reports", "a")
    assert rt.sources.drop("reports", ["theirs"])
    assert ids(rt) == ["theirs"]


def test_a_paused_source_and_an_agent_that_is_still_to_come_leave_the_row_to_a_sync(rt, clock, table):
    tenants, reports = table("tenants", of="agents"), table()
    tenants.rows, reports.rows = ["ada"], [report("a", agent="ada")]

    assert not rt.sources.put("reports", reports.rows)
    clock.advance()
    assert ids(rt) == ["a"]

    rt.pause("system-source.reports")
    assert not rt.sources.drop("reports", ["a"])
    assert ids(rt) == ["a"]


def test_with_redis_down_they_log_and_return_false_and_a_bad_row_still_raises(caplog):
    rt = Routines(Celery(broker=f"redis://127.0.0.1:{free_port()}", set_as_current=False))
    rt.allow("shop.*")
    rt.source("reports")(list)

    assert (rt.sources.put("reports", [report("a")]), rt.sources.drop("reports", ["a"])) == (False, False)
    assert "is unavailable" in caplog.text
    with pytest.raises(InvalidInput):
        rt.sources.put("reports", [report("a", every="often")])


def test_the_work_of_an_edit_does_not_grow_with_the_source(rt, store, table):
    def commands(name):
        store.config_resetstat()
        rt.sources.put(name, [report(f"{name}-0", every="daily")])
        rt.sources.drop(name, [f"{name}-1"])
        return store.info("stats")["total_commands_processed"]

    for name, size in (("warm", 2), ("small", 2), ("large", 2000)):
        table(name, [report(f"{name}-{n}") for n in range(size)])
    commands("warm")

    assert commands("large") == commands("small")


def test_a_row_can_be_run_before_its_sources_first_sync(shop, rt, clock):
    rows = [{"id": id, "steps": ["note"]} for id in ("import", "export", "other")]
    rt.source("flows", of="flows")(lambda: rows)
    rt.flows.run("import", items=[1], agent="ada")
    rt.flows.run("export", items=[2])
    with pytest.raises(NotFound):
        rt.flows.run("unknown", agent="ada")
    rt.sync()
    clock.advance()
    assert (sorted(shop.values()), rt.sources.get("flows").owned) == ([[1], [2]], 3)


def test_rows_of_an_erased_agent_do_not_bring_its_id_back(rt, clock, table, sync, store):
    rt.agents.save_many(["zelda", "ada"])
    rows = [{"id": f"for-{id}", "task": "shop.report", "every": "7d", "agent": id} for id in ("zelda", "ada")]
    table(rows=[*rows, rows[0], {**rows[0], "id": "bad-zelda", "every": "never"}], every="6h")
    rt.agents.erase("zelda")
    for _ in range(3):
        clock.advance("20h")
        assert ("zelda" in str(contents(store)), rt.sources.get("reports").status) == (False, "synced")
    rt.agents.save("zelda")
    sync()
    assert (rt.get("for-zelda").agent, rt.sources.get("reports").bad_rows) == ("zelda", 2)
