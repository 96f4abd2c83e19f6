from pathlib import Path

import pytest

FLOWS = """
[[agents]]
id = "ada"

[[flows]]
id = "news"
agent = "ada"
every = "hourly"
steps = [{ use = "make", token = "tökén" }]
"""


def outcomes(changes):
    return {change["id"]: change["outcome"] for change in changes}


def test_apply_plans_stores_and_prunes(cli):
    Path("flows.toml").write_text(FLOWS)
    cli.rt.flows.save("old", steps=["make"])
    plan = cli.json("flows", "apply", "flows.toml", "--dry-run", "--prune")
    assert outcomes(plan) == {"ada": "created", "news": "created", "old": "deleted"}
    assert [flow["id"] for flow in cli.json("flows", "list")] == ["old"]
    assert cli.json("flows", "apply", "flows.toml", "--prune") == plan
    assert cli("flows", "apply", "flows.toml") == "2 unchanged.\n"
    assert "every hour" in cli("flows", "list")
    assert "did you mean 'ada'" in cli("flows", "list", "--agent", "adaa", code=2)
    cli("flows", "delete", "news")
    assert "no flow is named 'news'" in cli("flows", "delete", "news", code=2)


@pytest.mark.parametrize("name", ["saved.toml", "saved.JSON"])
def test_an_export_is_private_and_round_trips(cli, name):
    Path("flows.toml").write_text(FLOWS)
    cli("flows", "apply", "flows.toml")
    cli("flows", "export", name)
    assert Path(name).stat().st_mode & 0o077 == 0
    assert cli("flows", "apply", name, "--prune") == "2 unchanged.\n"
    assert "cannot write" in cli("flows", "export", f"absent/{name}", code=2)
    assert "must end in" in cli("flows", "export", "saved.yaml", code=2)


def test_a_bad_file_stores_nothing(cli):
    Path("flows.toml").write_text(FLOWS.replace("hourly", "hourli"))
    assert "did you mean 'hourly'" in cli("flows", "apply", "flows.toml", code=2)
    assert cli.json("agents", "list") == []


def test_agents_are_saved_and_deleted(cli):
    assert cli.json("agents", "save", "ada", "--inactive", "--metadata", '{"plan": 1}') == {
        "outcome": "created"
    }
    cli("agents", "save", "ada")
    agent = cli.json("agents", "show", "ada")
    assert (agent["active"], agent["metadata"]) == (False, {"plan": 1})
    assert "not valid JSON" in cli("agents", "save", "ada", "--metadata", "{plan}", code=2)
    cli.rt.flows.save("news", agent="ada", steps=["make"])
    assert "--with-routines" in cli("agents", "delete", "ada", code=1)
    cli("agents", "delete", "ada", "--with-routines")
    assert cli.json("agents", "list") == cli.json("flows", "list") == []


def test_reconcile_exits_1_until_it_has_repaired(cli, redis_server):
    cli.rt.reconcile(apply=True)
    cli.rt.flows.save_many({"id": number, "every": "daily", "steps": ["make"]} for number in range(672))
    redis_server.client.zrem("routines:{celery}:timers", *(f"flow-{number}" for number in range(670)))
    assert "670 routines without a timer" in cli("health", code=1)
    found = cli.json("flows", "reconcile-schedules", code=1)
    assert found["missing"] == len(found["findings"]) == 670
    assert "Repaired 670." in cli("flows", "reconcile-schedules", "--apply")
    assert "0 missing" in cli("flows", "reconcile-schedules")
    assert "without a timer" not in cli("health", code=1)


def test_plans_and_limits(cli):
    cli.rt.limit("syncs", running=1, per_agent=True)
    cli("agents", "save", "ada", "--weight", "3", "--limits", '{"syncs": {"running": 10}}')
    assert '"running": 10' in cli("agents", "show", "ada")
    assert cli.rt.agents.get("ada").weight == 3
    assert "2 at once, for each agent (set by hand)" in cli("set-limit", "syncs", "--running", "2")
    assert "--reset" in cli("set-limit", "syncs", code=2)
    assert "1 at once" in cli("set-limit", "syncs", "--reset")
