"""Data Machine's flow schedules."""

import json
from datetime import UTC, datetime, timedelta

import pytest

from routines import InvalidInput
from tests.harness.snapshot import snapshot

SHOP = """
rt.step("fetch")(lambda job, items, *, url="": items)
"""
NOW = datetime.now(UTC).replace(microsecond=0)
FAR_HOUR = (NOW.hour + 12) % 24


@pytest.fixture
def migrate(project):
    def run(flows, **options):
        path = project.folder / "flows.json"
        path.write_text(json.dumps(flows))
        return {move.name: move for move in project.rt.migrate(data_machine=path, **options).moves}

    project.write(SHOP, timezone="Asia/Tokyo")
    return run


def flow(id, **config):
    return {"flow_id": id, "scheduling_config": config}


def test_every_kind_of_schedule_is_carried_over(project, migrate, redis_server):
    flows = [
        flow(1, interval="qtrdaily") | {"last_run_at": f"{NOW:%Y-%m-%d %H:%M:%S}", "agent_id": 7},
        flow(2, interval=f"0 {FAR_HOUR} * * *") | {"flow_name": "News"},
        flow(3, interval="cron", cron_expression=f"0 {FAR_HOUR} * * *"),
        flow(4, interval="one_time", timestamp=int(NOW.timestamp()) + 3600),
        flow(5, interval="one_time", timestamp=int(NOW.timestamp()) - 3600),
        flow(6, interval="manual"),
        {"flow_id": 7, "scheduling_config": json.dumps({"interval": " Daily", "enabled": False})},
        flow(8, interval="fortnightly", interval_seconds=14 * 86400, first_run=NOW.isoformat()),
        flow(9, interval="daily") | {"next_run": (NOW + timedelta(10)).isoformat(), "agent_id": "0"},
    ]
    migrate(flows, steps=["fetch"])
    assert snapshot(redis_server) == {}
    moves = migrate(flows, steps=["fetch"], apply=True)

    get = project.rt.get
    assert {move.outcome for move in moves.values()} == {"created"}
    assert (get("flow-1").next_run, get("flow-1").agent) == (NOW + timedelta(hours=6), "7")
    assert (get("flow-2").next_run.astimezone(UTC).hour, get("flow-2").label) == (FAR_HOUR, "News")
    assert get("flow-3").next_run == get("flow-2").next_run
    assert (get("flow-4").next_run, get("flow-8").next_run) == (NOW + timedelta(hours=1), NOW + timedelta(14))
    assert [get(f"flow-{id}").next_run for id in (5, 6, 7)] == [None] * 3
    assert (get("flow-9").next_run, get("flow-9").agent) == (NOW + timedelta(10), None)
    assert project.rt.flows.get(7).spec["enabled"] is False
    assert {move.outcome for move in migrate(flows, apply=True).values()} == {"unchanged"}


def test_a_flow_that_is_here_keeps_its_steps_and_takes_the_schedule(project, migrate):
    steps = [{"use": "fetch", "url": "feed"}]
    project.rt.flows.save(1, steps=steps, attempts=5)

    assert migrate([flow(1, interval="hourly")], steps=["fetch"], apply=True)["1"].outcome == "rescheduled"
    assert project.rt.flows.get(1).spec == {"id": "1", "steps": steps, "attempts": 5, "every": 3600}


def test_bad_flows_are_listed_with_the_reason(project, migrate):
    reasons = {
        "neither an alias": {"interval": "hourlee"},
        "cron_expression: missing": {"interval": "cron"},
        "timestamp:": {"interval": "one_time"},
        "enabled:": {"interval": "daily", "enabled": "no"},
    }
    flows = [flow(reason, **config) for reason, config in reasons.items()]
    moves = migrate({"flows": [*flows, {"flow_id": "scheduling_config:"}]}, steps=["fetch"], apply=True)

    assert [move.outcome == "left" and move.name in move.reason for move in moves.values()] == [True] * 5
    assert "--step" in migrate([flow(1, interval="daily")], apply=True)["1"].reason
    assert project.rt.flows.list().total == 0
    with pytest.raises(InvalidInput, match="list of flows"):
        migrate({"agents": []})
    with pytest.raises(InvalidInput, match="name its file too"):
        project.rt.migrate(steps=["fetch"])


def test_a_repeated_id_is_left_and_a_damaged_flow_is_replaced(project, migrate, redis_server):
    redis_server.client.hset(f"{project.rt.store.link.prefix}flows", "1", "garbage")
    migrate([flow(1, interval="daily"), flow(1, interval="hourly")], steps=["fetch"], apply=True)

    assert project.rt.flows.get(1).spec["every"] == 86400
    (left,) = project.rt.migrate(data_machine=project.folder / "flows.json").left
    assert "given twice" in left.reason
