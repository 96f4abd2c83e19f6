"""`export` and `import`."""

import json
import stat
from datetime import UTC, datetime, timedelta
from decimal import Decimal

import pytest

from routines import InvalidInput, acting_as
from tests.harness import wait_until
from tests.harness.snapshot import snapshot

SHOP = """
from datetime import datetime

@rt.step("fetch")
def fetch(job, items, *, token: str = "", since: datetime | None = None):
    return items

rt.system("digest", every="weekly")(lambda job: None)
rt.allow("shop.report")
app.conf.result_expires = None
app.conf.beat_schedule = {"weekly": {"task": "shop.report", "schedule": 7 * 86400}}
"""
NOW = datetime.now(UTC).replace(microsecond=0)


@pytest.fixture
def rt(project):
    rt = project.write(SHOP).rt
    rt.reconcile(apply=True)
    rt.agents.save("ada", metadata={"plan": "gold", "since": NOW})
    rt.agents.save("bob", active=False)
    rt.flows.save(
        "news", every="weekly", agent="ada", steps=[{"use": "fetch", "token": "hunter2", "since": NOW}]
    )
    rt.flows.save("manual", steps=["fetch"], label="Café")
    rt.flows.save("off", cron="H 9 * * *", tz="Asia/Tokyo", steps=["fetch"], enabled=False)
    rt.register("saturday", "shop.report", cron="0 22 1-7 * sat", both_days=True, args=[Decimal("1.10"), NOW])
    rt.register("bounded", "shop.report", every=86400.5, end=NOW + timedelta(90), agent="bob", queue="mail")
    rt.pause("flow-news", "Feed is down")
    rt.pause("beat-weekly")
    rt.agents.pause("bob", "Unpaid")
    rt.pause_all("Maintenance")
    return rt


def contents(rt):
    return rt.export() | {"exported_at": None}


def test_an_empty_store_gets_everything_back(project, rt, redis_server):
    before, routines = contents(rt), rt.list().items
    exported = project.cli("export", "backup.json")
    path = project.folder / "backup.json"
    assert exported.stdout == "Wrote backup.json: agents 2, flows 3, routines 2, pauses 4, timers 7.\n"
    assert (stat.S_IMODE(path.stat().st_mode), "hunter2" in path.read_text()) == (0o600, True)
    redis_server.client.flushall()

    plan = rt.import_(path, dry_run=True)
    assert snapshot(redis_server) == {}
    done = project.cli("import", "backup.json", "--json")

    assert (done.returncode, done.stderr) == (0, "")
    assert json.loads(done.stdout) == [vars(change) for change in plan]
    assert contents(rt) == before
    assert [(r.id, r.timer, r.status) for r in rt.list().items] == [
        (r.id, r.timer, r.status) for r in routines
    ]
    assert rt.get("saturday").timer.weekday() == 5
    assert {change.outcome for change in rt.import_(path)} == {"unchanged"}


def test_the_longest_id_comes_back(rt, redis_server):
    rt.flows.save("x" * 195, every="daily", steps=["fetch"])
    before = contents(rt)
    redis_server.client.flushall()
    rt.import_(before)

    assert contents(rt) == before


def test_any_name_that_set_a_pause_can_be_imported(rt):
    with acting_as("two\nlines"):
        rt.pause("saturday")

    assert {change.outcome for change in rt.import_(rt.export())} == {"unchanged"}


def test_timers_that_a_boot_made_afresh_give_way(rt, redis_server):
    backup, timer = rt.export(), rt.get("beat-weekly").timer
    redis_server.client.flushall()
    rt.reconcile(apply=True)
    rt.register("newer", "shop.report", every="daily")
    assert rt.get("beat-weekly").timer != timer

    rt.import_(backup)

    assert rt.get("beat-weekly").timer == timer
    assert rt.get("newer")


def test_what_has_run_does_not_run_again(project, redis_server):
    rt = project.write(SHOP).rt
    rt.register("once", "shop.report", at=NOW)
    rt.register("twice", "shop.report", every=0.05, max_runs=2, overlap="allow")
    early = rt.export()
    beat = project.beat()
    wait_until(lambda: redis_server.client.llen("celery") >= 3 and rt.get("twice").next_run is None)
    beat.kill()

    assert {change.outcome for change in rt.import_(early)} == {"unchanged"}
    late = rt.export()
    redis_server.client.flushall()
    rt.import_(late)
    rt.register("later", "shop.report", every=0.05, overlap="allow")
    beat.start()
    wait_until(lambda: rt.jobs.list(routine="later").total >= 3)
    assert (rt.jobs.list(routine="once").total, rt.jobs.list(routine="twice").total) == (0, 0)


@pytest.mark.parametrize(
    ("skip_missed", "next_run"), [(False, NOW - timedelta(3)), (True, NOW + timedelta(4))]
)
def test_slots_that_passed_since_the_export(rt, redis_server, skip_missed, next_run):
    backup = rt.export() | {"pauses": []}
    (timer,) = (timer for timer in backup["timers"] if timer["routine"] == "system-digest")
    timer["next"] = timer["anchor"] = (NOW - timedelta(3)).isoformat()
    redis_server.client.flushall()

    rt.import_(backup, skip_missed=skip_missed)

    assert rt.get("system-digest").next_run == next_run


def test_a_timer_of_code_that_has_changed_is_skipped(project, rt):
    backup = rt.export()
    changes = project.write(SHOP.replace('every="weekly"', 'every="daily"')).rt.import_(backup)

    assert [(c.id, c.outcome) for c in changes if c.outcome != "unchanged"] == [("system-digest", "skipped")]


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda b: b.update(version=3), "version: .* 1 to 2, not 3"),
        (lambda b: b.pop("format"), "not made by"),
        (lambda b: b.pop("pauses"), "pauses: must be a list"),
        (lambda b: b["agents"].clear(), "no agent is named"),
        (lambda b: b["flows"][-1].update(steps=["fecth"]), "did you mean 'fetch'"),
        (lambda b: b["routines"][-1].update(task="os.system"), "may not run"),
        (lambda b: b["routines"][-1].update(cron="0 0 30 2 sat"), "never runs"),
        (lambda b: b["pauses"].append({"since": NOW}), "must name one"),
        (lambda b: b["timers"][-1].update(next="soon"), "in timer number 7"),
        (lambda b: b["timers"].append(b["timers"][0]), "given twice"),
    ],
)
def test_a_bad_backup_stores_nothing(rt, redis_server, spoil, message):
    backup = rt.export()
    spoil(backup)
    redis_server.client.flushall()

    with pytest.raises(InvalidInput, match=message):
        rt.import_(backup)
    assert snapshot(redis_server) == {}


def test_a_file_that_is_replaced_becomes_private_and_a_cut_one_is_refused(project, rt):
    path = project.folder / "backup.json"
    path.touch(0o644)
    rt.export(path)
    assert stat.S_IMODE(path.stat().st_mode) == 0o600

    path.write_text(path.read_text()[:-40])
    with pytest.raises(InvalidInput, match=r"backup\.json"):
        rt.import_(path)
    path.write_text('{"flows": [{"__type__": "decimal", "__value__": "one"}]}')
    with pytest.raises(InvalidInput, match="cannot decode a '__type__' of 'decimal'"):
        rt.import_(path)
    with pytest.raises(InvalidInput, match="cannot write"):
        rt.export(project.folder / "missing" / "backup.json")


def test_a_damaged_routine_is_named_and_the_rest_can_be_imported(rt, redis_server):
    prefix = rt.store.link.prefix
    redis_server.client.hset(f"{prefix}routines", "bounded", "garbage")
    redis_server.client.hset(f"{prefix}flows", "manual", "garbage")
    redis_server.client.hdel(f"{prefix}flows", "off")
    redis_server.client.hdel(f"{prefix}agents", "ada")
    backup = rt.export()
    redis_server.client.flushall()

    rt.import_(backup)

    assert backup["damaged"] == ["bounded", "flow-manual", "flow-off"]
    assert (rt.list().total, rt.agents.get("ada").active) == (4, False)


def test_a_lost_index_hides_no_flow_from_the_backup(rt, redis_server):
    before = contents(rt)
    redis_server.client.delete(f"{rt.store.link.prefix}index")

    assert contents(rt) == before


MEMORY = [
    {"routine": "flow-news", "agent": "ada", "value": {"since": NOW}},
    {"routine": "saturday", "value": {"page": 3}},
    {"routine": "system-digest", "agent": "ada", "value": {"cursor": "é"}},
    {"routine": "system-digest", "agent": "bob", "value": {"cursor": 7}},
]


def test_memory_comes_back_unless_a_run_has_stored_its_own(project, rt, redis_server):
    def outcomes(backup, **options):
        return {each.id: each.outcome for each in rt.import_(backup, **options) if each.kind == "memory"}

    gone = {"routine": "system-gone", "value": {"cursor": 1}}
    backup = rt.export() | {"memory": [*MEMORY, gone]}
    assert outcomes(backup, dry_run=True)["saturday"] == "created"
    assert "memory" not in rt.export()
    assert outcomes(backup)["system-gone"] == "skipped"
    rt.export(path := project.folder / "backup.json")
    redis_server.client.flushall()
    rt.store.link.call("HSET", "memory:system-digest", "bob", '{"cursor":8}')

    assert outcomes(path) == {"flow-news": "created", "saturday": "created", "system-digest": "updated"}
    assert rt.export()["memory"] == [*MEMORY[:3], MEMORY[3] | {"value": {"cursor": 8}}]
    assert set(outcomes(path).values()) == {"unchanged"}


def test_bad_memory_stores_nothing(rt):
    for value, message in ([1], "must be an object"), ({"page": "x" * 20_000}, "over the limit"):
        with pytest.raises(InvalidInput, match=f"{message}.*memory number 5"):
            rt.import_(rt.export() | {"memory": [*MEMORY, {"routine": "bounded", "value": value}]})
    assert "memory" not in rt.export()
