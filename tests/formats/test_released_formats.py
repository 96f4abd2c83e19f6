"""What a release stored must open in every later one. The files beside this are never made again."""

import json
from pathlib import Path

import pytest

from routines import PermanentError
from tests.core.shop import PREFIX, Shop, at, hours

FOLDER = Path(__file__).parent
SAVED_AT = at("02:30")


def old_shop(attach, start):
    """The code that ran when the files were made."""
    shop = Shop(attach, start=start, beat_schedule={"tidy": {"task": "shop.report", "schedule": 7200}})
    shop.rt.step("new")(lambda job, items: job.unseen(["a", job.slot.hour]))
    shop.rt.system("digest", every="2h", start=at("01:00"), per_agent=True)(shop.note)

    @shop.rt.backlog("warm", dedupe=True)
    def warm(job, item):
        if item == "bad":
            raise PermanentError("no such page")
        shop.note(job, item)

    return shop


def declare(shop):
    rt = shop.rt
    return [
        rt.agents.save("ada", metadata={"plan": "pro"}),
        rt.agents.save("bob", active=False),
        shop.hourly(steps=["new", "note"], agent="ada", label="Nouvelles à lire"),
        shop.hourly("twice", max_runs=3, overlap="allow", attempts=5),
        shop.hourly("held"),
        rt.flows.save("once", at=at("01:00"), steps=["note"]),
        rt.flows.save("manual", steps=[{"use": "make", "count": 3}]),
        rt.register("report", "shop.report", cron="H 12 * * MON", tz="Asia/Tokyo", args=[at("09:00")]),
    ]


def assert_is_whole(shop):
    rt = shop.rt
    assert set(declare(shop)) == {"unchanged"}
    assert rt.reconcile().findings == []
    assert {routine.id: routine.status for routine in rt.list(kind="flow")} == {
        "flow-news": "active",
        "flow-twice": "active",
        "flow-held": "paused",
        "flow-once": "finished",
        "flow-manual": "manual",
    }
    assert rt.get("flow-held").pause.note == "until Friday"

    shop.clock.advance_to(at("04:30"))

    assert shop.slots("flow-news") == hours(3, 4)
    assert shop.slots("flow-twice") == shop.slots("system-digest") == hours(3)
    assert shop.slots("beat-tidy") == hours(4)
    assert [run.value for run in shop.ran if run.routine == "report"] == [at("09:00")]


def load(client, path):
    for name, (kind, value) in json.loads(path.read_text()).items():
        key = PREFIX + name
        match kind:
            case "hash":
                client.hset(key, mapping=value)
            case "zset":
                client.zadd(key, {member: float(score) for member, score in value.items()})
            case "set":
                client.sadd(key, *value)
            case "list":
                client.rpush(key, *value)


@pytest.mark.parametrize("format", [1, 2])
def test_a_store(format, routines_clock, routines_redis):
    shop = old_shop(routines_clock, SAVED_AT)
    routines_redis.client.flushall()
    load(routines_redis.client, FOLDER / f"store-{format}.json")
    rt = shop.rt
    rt.store.link._is_format_checked = False  # As in a process that has just started.

    first = shop.clock.jobs("flow-news")[0]
    assert (first.slot, first.state, first.agent) == (at("01:00"), "succeeded", "ada")
    assert [(step.name, step.items) for step in first.steps] == [("new", 2), ("note", 2)]
    assert rt.store.link.call("HGET", "meta", "format") == "2"
    assert shop.skips("flow-held") == [("paused", at("01:00"), at("02:00"), 2)]
    assert [(dead.item, dead.error) for dead in rt.backlogs.dead("warm")] == [
        ("bad", "PermanentError: no such page")
    ]
    assert rt.backlogs.push("warm", ["/waiting"]) == 0
    assert any(change.action == "pause" for change in rt.audit())

    # The first holds a routine for retention, which the first beat retires.
    retired = ["system-routines.retention"] if format == 1 else []
    assert [finding.routine for finding in rt.reconcile(apply=True).findings] == retired
    assert_is_whole(shop)

    values = {
        id: [run.value for run in shop.ran if run.routine == id] for id in ("flow-news", "backlog:warm")
    }
    assert values == {"flow-news": [[3], [4]], "backlog:warm": ["/waiting"]}


@pytest.mark.parametrize("format", [1])
def test_an_export(format, routines_clock):
    shop = old_shop(routines_clock, SAVED_AT)

    shop.rt.import_(FOLDER / f"export-{format}.json")

    assert_is_whole(shop)


def test_an_export_with_plans_and_jobs_for_later(routines_clock):
    shop = old_shop(routines_clock, SAVED_AT)
    shop.rt.limit("syncs", running=1, per_agent=True)

    shop.rt.import_(FOLDER / "export-2.json")

    agent = shop.rt.agents.get("pro")
    assert (agent.weight, agent.limits) == (3, {"syncs": {"rate": "4/h"}})
    assert shop.rt.limits()[0].set_to == {"running": 2}
    assert shop.rt.jobs.by_key("shop.report", "later", agent="pro").slot == at("02:30", day=7)
