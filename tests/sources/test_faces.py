"""Sources on a real beat and worker, and in the CLI, the HTTP API and the dashboard."""

import json
import sys

import pytest
from click.testing import CliRunner
from starlette.testclient import TestClient

from routines.cli import main
from routines.web import create_app
from tests.harness import wait_until
from tests.web.shop import READ_TOKEN, TOKEN, bearer

SHOP = """
import json, pathlib

ROWS = pathlib.Path(__file__).with_name("rows.json")

@app.task(name="shop.report")
def report():
    pass

rt.allow("shop.*")

@rt.source("reports", every="daily", edit_at="the <Reports> page")
def reports():
    return json.loads(ROWS.read_text())

@rt.source("tenants", of="agents", every="daily")
def tenants():
    yield "ada"
"""
GOOD = {"id": "good", "task": "shop.report", "every": "daily", "agent": "ada"}
BAD = {"id": "<bad>", "task": "other.task", "every": "daily"}


@pytest.fixture(scope="module")
def shop(module_project):
    (module_project.folder / "rows.json").write_text(json.dumps([GOOD, BAD]))
    module_project.write(SHOP).start()
    wait_until(
        lambda: (
            module_project.rt.sources.get("reports").synced_at and module_project.rt.agents.get("ada").source
        )
    )
    return module_project


@pytest.fixture
def cli(shop, monkeypatch):
    monkeypatch.chdir(shop.folder)
    monkeypatch.setattr(sys, "path", list(sys.path))

    def run(*args, code=0):
        result = CliRunner().invoke(main, ["-A", shop.module_name, *args], catch_exceptions=False)
        assert result.exit_code == code, result.output
        return " ".join(result.output.split())

    return run


def test_the_command_line(shop, cli):
    assert "reports routines degraded 1 1" in cli("sources", "list")
    assert "<bad>: task: routines may not run 'other.task'" in cli("sources", "show", "reports")
    assert "the source reports; change it in the <Reports> page" in cli("show", "good")
    assert "the source tenants" in cli("agents", "show", "ada")
    assert "rt.allow('other.task')" in cli("health", code=1)
    assert "<bad> invalid no" in cli("flows", "reconcile-schedules", code=1)
    assert "did you mean 'reports'" in cli("sources", "sync", "report", code=2)

    before = shop.rt.sources.get("reports").synced_at
    assert cli("sources", "sync") == "Asked for a sync of reports, tenants."
    wait_until(lambda: shop.rt.sources.get("reports").synced_at > before)


def test_the_http_api_and_the_dashboard(shop):
    with TestClient(create_app(shop.rt, token=TOKEN, read_token=READ_TOKEN), headers=bearer(TOKEN)) as client:
        assert [source["name"] for source in client.get("/api/sources").json()["items"]] == [
            "reports",
            "tenants",
        ]
        assert client.get("/api/sources/reports").json()["denied"] == ["other.task"]
        assert client.get("/api/routines/good").json()["owner"] == "source"
        refusal = client.put("/api/routines/good", json={"task": "shop.report", "every": "hourly"})
        assert (refusal.status_code, "the <Reports> page" in refusal.text) == (409, True)
        assert client.post("/api/sources/reports/sync").status_code == 202
        assert client.post("/api/sources/other/sync").status_code == 404
        assert client.post("/api/sources/reports/sync", headers=bearer(READ_TOKEN)).status_code == 403

        assert "&lt;bad&gt;" in client.get("/sources").text
        page = client.get("/routines/good").text
        assert ("the &lt;Reports&gt; page" in page, "/routines/good/edit" in page) == (True, False)
        assert "owns this agent" in client.get("/agents/ada").text


def test_they_come_back_after_a_loss_of_data(shop):
    shop.rt.store.link.send(("FLUSHALL",))
    wait_until(lambda: shop.rt.get("good") and shop.rt.agents.get("ada").source)
    assert shop.rt.jobs.list(routine="system-source.reports").items[-1].trigger == "sync"
