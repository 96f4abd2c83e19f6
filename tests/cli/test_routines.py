"""list, show, pause, resume, run, backfill and audit."""

import re

import pytest

from routines import acting_as
from routines.cli import output


def test_the_list_has_schedules_in_english_and_pages(cli):
    assert "No routines yet" in cli("list")
    cli.rt.register("report-42", "shop.report", cron="0 9 * * MON-FRI", tz="Asia/Tokyo", start="2100-01-01")
    cli.rt.flows.save("hand", steps=["make"])
    assert re.search(r"report-42 +active +at 09:00, Monday through Friday \(Asia/Tokyo\) +in \d", cli("list"))
    assert [row["id"] for row in cli.json("list", "--kind", "FLOW")] == ["flow-hand"]
    assert [row["id"] for row in cli.json("list", "--limit", 1)] == ["report-42"]
    assert "1 of 2. For more, add --offset 1" in cli("list", "--limit", 1)
    assert "past the end of 2" in cli("list", "--offset", 2)
    assert "limit: must be" in cli("list", "--limit", 0, code=2)


@pytest.mark.parametrize("style", [(), ("--json",)])
def test_secrets_are_masked_everywhere_but_in_exports(cli, style):
    step = {"use": "make", "url": "https://ada:hunter2@example.com/feed?key=hunter2", "token": "hunter2"}
    cli.rt.agents.save("ada", metadata={"apiKey": "hunter2"})
    cli.rt.flows.save("news", every="daily", steps=[step])
    cli.rt.register(
        "report", "shop.report", every=60, args=["redis://:hunter2@db"], kwargs={"password": "hunter2"}
    )
    cli.rt.pause("report", "cannot reach redis://:hunter2@db")
    for command in (
        "show flow-news",
        "show report",
        "flows show news",
        "agents show ada",
        "agents list",
        "audit",
    ):
        text = cli(*command.split(), *style)
        assert "***" in text
        assert "hunter2" not in text
    assert "hunter2" not in cli("list", *style) + cli("flows", "list", *style)
    assert cli("flows", "export", *style).count("hunter2") == 4


def test_users_text_stays_text(cli):
    cli.rt.register("[red]x", "shop.report", every=60, label="[bold]y[/]", args=["\x9b2J\u202e"])
    text = cli("show", "[red]x")
    assert "[bold]y[/]" in text
    assert r"\x9b2J\u202e" in text
    assert "\x1b" not in cli("flows", "apply", "\x1b[2J.toml", code=2)


def test_a_terminal_gets_wrapped_cells_and_whole_ids(capsys, monkeypatch):
    monkeypatch.setenv("COLUMNS", "50")
    monkeypatch.setattr("sys.stdout.isatty", lambda: True)
    output.print_table(("Id", "Detail"), [("i" * 25, "東京 " * 12)])
    lines = capsys.readouterr().out.splitlines()[1:]
    assert lines[0].startswith("i" * 25)
    assert "".join(lines).count("京") == 12
    assert max(map(output.cell_len, lines)) <= 50


def test_pauses_of_each_scope_are_set_lifted_and_audited(cli):
    cli.rt.agents.save("ada")
    cli.rt.flows.save("news", every="daily", agent="ada", steps=["make"])
    for scope in (["flow-news"], ["--agent", "ada"], ["--all"]):
        assert cli.json("pause", *scope, "--note", "repairs") == {"changed": True}
        assert "Already paused" in cli("pause", *scope)
        assert "repairs" in cli("show", "flow-news")
        assert "Resumed" in cli("resume", *scope)
        assert cli.rt.get("flow-news").status == "active"
    assert [(row["action"], row["target"]) for row in cli.json("audit", "--limit", 2)] == [
        ("resume", "everything"),
        ("pause", "everything"),
    ]
    cli("agents", "pause", "ada")
    assert "still paused" in cli("resume", "flow-news")
    cli("agents", "resume", "ada")
    assert not cli.rt.get("flow-news").paused


def test_a_colleagues_pause_is_kept_and_named(cli):
    cli.rt.agents.save("ada")
    cli.rt.flows.save("news", every="daily", agent="ada", steps=["make"])
    with acting_as("Zoë"):
        cli.rt.pause("flow-news", "see https://u:hunter2@wiki")
        cli.rt.agents.pause("ada", "unpaid")
        cli.rt.pause_all("moving")
    for scope, note in [(["flow-news"], "wiki"), (["--agent", "ada"], "unpaid"), (["--all"], "moving")]:
        paused = cli("pause", *scope, "--note", "https://u:hunter2@repairs")
        for text in (paused, cli("show", "flow-news"), cli("why", "flow-news"), cli("resume", *scope)):
            assert [word in text for word in ("Zoë", note, "repairs", "hunter2")] == [True, True, True, False]


@pytest.mark.parametrize("args", [[], ["x", "--all"], [""], ["--agent", ""], ["news"]])
def test_a_pause_with_no_clear_subject_pauses_nothing(cli, args):
    cli.rt.flows.save("news", every="daily", steps=["make"])
    cli("pause", *args, code=2)
    assert not cli.rt.get("flow-news").paused


def test_run_makes_a_job_and_leaves_the_timer(cli):
    cli.rt.register("report", "shop.report", every="daily")
    timer = cli.rt.get("report").timer
    job = cli.json("run", "report")
    assert (job["state"], job["trigger"]) == ("queued", "manual")
    assert cli.rt.get("report").timer == timer
    assert cli.json("jobs", "cancel", job["id"]) == {"cancelled": [job["id"]]}
    assert "already ended" in cli("jobs", "cancel", job["id"], code=1)
    assert "did you mean 'report'" in cli("jobs", "list", "--routine", "reprot", code=2)
    assert "no job has the id" in cli("jobs", "list", "--parent", "report", code=2)


def test_times_are_local_and_can_be_typed_back(cli, in_tokyo):
    cli.rt.register("report", "shop.report", every="hourly", start="2020-01-01T00:00:00.250Z")
    stretch = ("backfill", "report", "--from", "2021-01-01 09:00:00", "--to", "2021-01-01 10:00:00")
    assert cli(*stretch, "--dry-run").splitlines()[:2] == ["2021-01-01 09:00:00", "2021-01-01 10:00:00"]
    assert "to: lies before --from" in cli(*stretch[:-1], "2020-12-31", code=2)
    assert cli.json("jobs", "list") == []
    assert cli.json(*stretch)["slots"][0] == "2021-01-01T00:00:00.250000+00:00"
    assert "0 slots; 2 already ran" in cli(*stretch)
    explained = cli.json("why", "report", "--at", "2021-01-01 09:00:00")
    assert explained["slot"] == explained["job"]["slot"] == "2021-01-01T00:00:00.250000+00:00"
