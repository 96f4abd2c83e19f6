import re
from pathlib import Path

import pytest

from routines.cli.inputs import read_items
from tests.harness import wait_until


def test_jobs_and_dead_items_are_shown_and_retried(cli):
    rt = cli.rt
    rt.agents.save_many(["ada", "bob"])
    rt.flows.save("good", steps=["make"])
    rt.flows.save("broken", steps=["make", "boom"])
    cli.project.start(pool="solo")

    assert "succeeded" in cli("flows", "run", "good", "--wait")
    failed = cli.json("flows", "run", "broken", "--wait", code=1)
    shown = cli("jobs", "show", failed["id"])
    assert re.search(r"make +succeeded +2 .*\nboom +failed", shown)
    assert r"no \x1b[2J[bold]luck" in shown
    assert [job["id"] for job in cli.json("jobs", "list", "--state", "failed")] == [failed["id"]]

    parent = cli.json("run", "system-digest", "--wait", code=1)
    assert re.search(r"bob .* failed .* bob is broke", cli("jobs", "show", parent["id"]))
    assert cli.json("jobs", "retry", parent["id"], "--wait", code=1)["children"] == {"failed": 1}

    assert cli.json("backlogs", "push", "warm", "fine", "bad")["added"] == 2
    (dead,) = wait_until(lambda: cli.json("backlogs", "dead", "warm"))
    assert (dead["item"], dead["error"]) == ("bad", "ValueError: cannot warm it")
    assert cli.json("backlogs", "retry", "warm") == {"retried": 1}
    wait_until(lambda: len(cli.project.records(item="bad")) == 2 and cli.json("backlogs", "dead", "warm"))
    assert "1 dead item" in str(rt.health())
    cli("backlogs", "discard", "warm", code=2)
    assert "named no dead item" in cli("backlogs", "discard", "warm", "nothing", code=1)
    assert cli.json("backlogs", "discard", "warm", "--all") == {"discarded": 1}
    assert "A beat is ticking" in cli("health", "--beat")
    assert "Healthy." in cli("health")
    assert re.search(r"(?s)Verdict +failed.*no .*luck.*What to do: Fix", cli("why", "flow-broken"))


@pytest.mark.parametrize(
    ("name", "content", "items"),
    [
        ("a.txt", "\ufeff/a\r\n\r\n  /b c \r007", ["/a", "/b c", "007"]),
        ("a.JSONL", '\ufeff{"id": 1}\r\n\r\n"x\u2028y"\r\n', [{"id": 1}, "x\u2028y"]),
        ("a.json", '\ufeff[1,\r\n"b"]', [1, "b"]),
    ],
)
def test_item_files_are_read_as_people_save_them(tmp_path, name, content, items):
    (tmp_path / name).write_bytes(content.encode())
    assert read_items(str(tmp_path / name), None) == items


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.jsonl", b"1\n\n{oops\n", "line 3"),
        ("a.jsonl", b"1\nNaN\n", "JSON"),
        ("a.json", b'{"a": 1}', "array"),
        ("a.json", b"[" * 100_000, "nested too deeply"),
        ("a.txt", "/a\n".encode("utf-16"), "UTF-8"),
        ("a.txt", "/a\n".encode("utf-16-le"), "UTF-8"),
        ("a.csv", b"url\n/a\n", "--format"),
    ],
    ids=lambda value: str(value)[:12],
)
def test_a_bad_item_file_adds_nothing(cli, name, content, cause):
    Path(name).write_bytes(content)
    assert cause in cli("backlogs", "push", "warm", "--file", name, code=2)
    assert cli.rt.backlogs.get("warm").waiting == 0


def test_deleting_a_backlog_asks_first(cli):
    assert "left out 1" in cli("backlogs", "push", "warm", "--file", "-", "--dedupe", input="/a\n/b\n/a\n")
    cli("backlogs", "delete", "warm", input="n\n", code=1)
    assert cli.json("backlogs", "list")[0]["waiting"] == 2
    cli("backlogs", "delete", "warm", "--yes")
    assert cli.json("backlogs", "list")[0]["waiting"] == 0
